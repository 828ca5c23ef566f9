"""The input sets of SGEMM. Each is hard on a different shortcut that a fast kernel might take."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]


def make_a(m: int, k: int, inputs: str, rng: np.random.Generator) -> Matrix:
    a = _draw(m, k, inputs, rng)
    return np.ldexp(a, -130) if inputs == "subnormal" else a


def make_b(n: int, k: int, inputs: str, rng: np.random.Generator) -> Matrix:
    b = _draw(n, k, inputs, rng)
    if inputs == "subnormal":
        b[::2] *= 2.0**100  # half of the columns of C are then normal numbers, and half subnormal
    return b


def _draw(rows: int, k: int, inputs: str, rng: np.random.Generator) -> Matrix:
    if inputs == "positive":
        return rng.random((rows, k), dtype=np.float32)
    x = rng.standard_normal((rows, k), dtype=np.float32)
    if inputs == "spread":
        np.ldexp(x, rng.integers(-40, 41, x.shape, dtype=np.int8), out=x)
    if inputs == "special":
        # Few enough that most of C stays finite. In one column, so that infinities meet zeros and each other.
        column = k // 2
        for value in (0.0, np.nan, -np.inf, np.inf):
            x[rng.integers(rows, size=1 + rows // 256), column] = value
        x[rng.integers(rows), k - 1] = np.inf
    return x
