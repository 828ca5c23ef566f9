"""The matrix of a finite-difference stencil, with random coefficients."""

import itertools

import numpy as np
from scipy.sparse import csr_array

from ckrepo import CkError
from ckrepo_modules.dataset.sparse import check_size

# points -> (the grid's dimensions, along how many of them a neighbour may differ)
STENCILS = {3: (1, 1), 5: (2, 1), 9: (2, 2), 7: (3, 1), 19: (3, 2), 27: (3, 3)}


def stencil(rows: int, points: int, rng: np.random.Generator) -> csr_array:
    """The cells are the first `rows` of the smallest line, square or cube that holds them."""
    if points not in STENCILS:
        raise CkError(f"no stencil has {points} points; choose from {', '.join(map(str, sorted(STENCILS)))}")
    check_size(rows, rows, rows * points)
    dimensions, reach = STENCILS[points]
    side = round(rows ** (1 / dimensions))
    side += side**dimensions < rows
    steps = [step for step in itertools.product((-1, 0, 1), repeat=dimensions) if np.count_nonzero(step) <= reach]
    strides = [side**axis for axis in reversed(range(dimensions))]

    cells = np.arange(rows, dtype=np.int32)
    neighbours = cells[:, None] + np.dot(steps, strides).astype(np.int32)
    present = neighbours < rows
    for stride, moves in zip(strides, np.transpose(steps), strict=True):
        position = (cells // stride % side)[:, None]
        present &= ((position > 0) | (moves >= 0)) & ((position < side - 1) | (moves <= 0))
    indptr = np.r_[0, present.sum(axis=1).cumsum()].astype(np.int32)
    return csr_array((rng.uniform(-1, 1, indptr[-1]), neighbours[present], indptr), shape=(rows, rows))
