"""NVIDIA's GPUs, through its own Python bindings."""
