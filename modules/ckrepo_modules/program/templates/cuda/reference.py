def axpy(a, x, y):
    """As the reference, this gets x and y in float64."""
    return {"y": a * x + y}
