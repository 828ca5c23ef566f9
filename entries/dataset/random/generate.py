"""A square matrix in which every position holds an entry with the same chance."""

import numpy as np
from scipy.sparse import csr_array

from ckrepo import CkError
from ckrepo_modules.dataset.sparse import check_size


def uniform(rows: int, density: float, rng: np.random.Generator) -> csr_array:
    if not 0 <= density <= 1:
        raise CkError(f"density is {density}; give a fraction from 0 to 1")
    check_size(rows, rows, rows * rows * density)
    positions = _positions(rows * rows, density, rng)
    indptr = np.searchsorted(positions, np.arange(rows + 1) * rows).astype(np.int32)
    columns = (positions % rows).astype(np.int32)
    return csr_array((rng.uniform(-1, 1, len(columns)), columns, indptr), shape=(rows, rows))


def _positions(size: int, density: float, rng: np.random.Generator) -> np.ndarray:
    """Draw the gaps between entries, so that the positions come sorted and without repeats."""
    pieces = [np.array([-1])]
    while density and (last := pieces[-1][-1]) < size:
        gaps = rng.geometric(density, int((size - last) * density) + 1)
        pieces.append(last + np.minimum(gaps, size + 1).cumsum())
    positions = np.concatenate(pieces)[1:]
    return positions[: np.searchsorted(positions, size)]
