"""The writes: full blocks at random places, then thin ones over all but the first few of them."""

import numpy as np

from ckrepo import CkError

THIN_DENSITY = 0.05


def _overwritten(writes: int) -> range:
    return range(writes // 10, writes)


def corners(n: int, block: int, writes: int, rng: np.random.Generator) -> np.ndarray:
    if block > n:
        raise CkError(f"a block of {block} does not fit a matrix of {n}; give a smaller --block")
    places = rng.integers(n - block + 1, size=(writes, 2))
    return np.concatenate([places, places[_overwritten(writes)]])


def blocks(corners: np.ndarray, block: int, writes: int, rng: np.random.Generator) -> np.ndarray:
    values = rng.uniform(1, 2, (len(corners), block, block))
    values[writes:] *= rng.random(values[writes:].shape) < THIN_DENSITY
    return values


def with_numpy(n: int, corners: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    matrix = np.zeros((n, n))
    for (top, left), values in zip(corners, blocks, strict=True):
        matrix[top : top + len(values), left : left + len(values)] = values
    return matrix
