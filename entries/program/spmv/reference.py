"""What SpMV must compute, how closely, and SciPy's way to do it."""

import numpy as np
from scipy.sparse import csr_array


def scipy_matrix(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, x: np.ndarray) -> dict[str, csr_array]:
    return {"matrix": csr_array((values, indices, indptr), shape=(len(indptr) - 1, len(x)))}


def with_scipy(matrix: csr_array, x: np.ndarray) -> np.ndarray:
    return matrix @ x


def product(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    return scipy_matrix(indptr, indices, values, x)["matrix"] @ x


def tolerance(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, x: np.ndarray, dtype: str, expected: dict
) -> np.ndarray:
    """Bound each row's error by what its sum reaches in `dtype`, in any order.

    The textbook bound for n terms, n roundoffs of the sum of their sizes, cannot be passed, but in a long row
    it would hide a lost entry. There the roundings are as good as independent: they grow with sqrt(n), and
    each is relative to a partial sum, which is of the size of the result plus the root of the sum of squares.
    """
    lengths = np.diff(indptr)
    # In float64 the reference rounds as much as the kernel does.
    roundoff = (float(np.finfo(dtype).eps) + np.finfo(np.float64).eps) / 2

    def row_sums(terms: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(lengths))
        sums[lengths > 0] = np.add.reduceat(terms, indptr[:-1][lengths > 0]) if len(terms) else 0
        return sums

    with np.errstate(all="ignore"):
        sizes = np.abs(values * x[indices])[: indptr[-1]]
        size = row_sums(sizes)
        sizes /= np.repeat(size, lengths)  # so that the squares stay in range
        partial = np.abs(expected["y"]) + size * np.sqrt(row_sums(sizes * sizes))
        bound = roundoff * np.minimum((lengths + 1) * size, 5 * np.sqrt(lengths + 8) * partial)
    bound[~np.isfinite(bound)] = 0  # infinities and NaN must match
    return bound + 2 * lengths * float(np.finfo(dtype).smallest_normal)  # a device may flush what is smaller to zero
