"""Triton kernels. Triton only compiles them, and they are launched as CUDA kernels are."""
