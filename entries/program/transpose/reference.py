"""What a transpose must give, and numpy's way to do it."""

import numpy as np


def transpose(matrix: np.ndarray) -> np.ndarray:
    return matrix.T


def with_numpy(matrix: np.ndarray, transposed: np.ndarray) -> None:
    """`matrix.T` alone is a view, which moves nothing."""
    np.copyto(transposed, matrix.T)
