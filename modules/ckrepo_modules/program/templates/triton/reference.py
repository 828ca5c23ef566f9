def product(a, b):
    """As the reference, this gets tensors in float64. As the baseline, it gets them in float16 and runs cuBLAS."""
    return a @ b
