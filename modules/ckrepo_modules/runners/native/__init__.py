"""Calls C, C++ and Fortran functions, built as shared libraries."""
