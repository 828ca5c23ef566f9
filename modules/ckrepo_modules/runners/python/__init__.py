"""Python functions, on numpy's arrays or on those of torch, CuPy and JAX."""
