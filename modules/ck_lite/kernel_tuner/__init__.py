"""Kernel Tuner's `tune_kernel` and `run_kernel`, translated to dict programs."""
