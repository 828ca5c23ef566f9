"""What SGEMM must compute, how closely, and numpy's way to do it."""

import numpy as np
from numpy.typing import NDArray

Exact = NDArray[np.float64]
Matrix = NDArray[np.float32]

ROUNDOFF = 2.0**-24
SMALLEST = 2.0**-149


def product(a: Exact, b: Exact) -> Exact:
    with np.errstate(invalid="ignore"):
        return a @ b.T


def tolerance(a: Exact, b: Exact, k: int, expected: dict[str, Exact]) -> Exact:
    """Bound each element's error by what float32 sums reach, in any order.

    The textbook bound, k roundoffs of the sum of the terms' sizes, would let a TF32 product pass.
    Roundings are as good as independent, so they grow with sqrt(k), and each is relative to a
    partial sum, which is of the size of the result plus the root of the sum of the squared terms.
    """
    with np.errstate(invalid="ignore"):
        size = np.abs(expected["c"])
        scatter = np.sqrt(product(a * a, b * b))
        rounding = 5 * np.sqrt(k + 8) * ROUNDOFF * (size + scatter)
        swallowed = (k * ROUNDOFF) ** 2 * size  # a very long sum of one sign drops its small terms
        bound: Exact = rounding + swallowed + np.sqrt(k) * 4 * SMALLEST
    bound[~np.isfinite(bound)] = 0  # infinities and NaN must match
    return bound


def blas(a: Matrix, b: Matrix, c: Matrix) -> None:
    with np.errstate(invalid="ignore"):
        np.matmul(a, b.T, out=c)
