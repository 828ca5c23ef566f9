"""Runs CUDA C++ kernels, built by NVRTC."""
