"""Runs OpenCL kernels, timed by profiling events."""
