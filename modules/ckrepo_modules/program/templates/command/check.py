def check(n, stdout):
    """Return True, or say what is wrong."""
    expected = f"sum {n * (n + 1) // 2}"
    return stdout.strip() == expected or f"expected {expected!r}, got {stdout.strip()!r}"
