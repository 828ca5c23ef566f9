"""A square matrix with a full band of random values."""

import numpy as np
from scipy.sparse import csr_array

from ckrepo import CkError
from ckrepo_modules.dataset.sparse import check_size


def banded(rows: int, half_width: int, rng: np.random.Generator) -> csr_array:
    if half_width < 0:
        raise CkError(f"half_width is {half_width}; give 0 or more")
    reach = min(half_width, rows - 1)
    check_size(rows, rows, rows * (2 * reach + 1))
    columns = np.arange(rows, dtype=np.int32)[:, None] + np.arange(-reach, reach + 1, dtype=np.int32)
    inside = (columns >= 0) & (columns < rows)
    indptr = np.r_[0, inside.sum(axis=1).cumsum()].astype(np.int32)
    return csr_array((rng.uniform(-1, 1, indptr[-1]), columns[inside], indptr), shape=(rows, rows))
