"""The matrix of a graph whose degrees follow a power law, as those of the web do."""

import numpy as np
from scipy.sparse import coo_array

from ckrepo import CkError
from ckrepo_modules.dataset.sparse import check_size


def power_law(rows: int, per_row: int, exponent: float, rng: np.random.Generator) -> coo_array:
    """Draw `per_row` edges for each row on average. An edge that is drawn twice makes one entry."""
    if exponent <= 2 or per_row < 0:
        raise CkError(f"exponent is {exponent} and per_row is {per_row}; give more than 2, and 0 or more")
    edges = rows * per_row
    check_size(rows, rows, edges)
    # The vertex of rank r is drawn in proportion to r ** (-1 / (exponent - 1)). Invert that law's integral.
    power = 1 - 1 / (exponent - 1)

    def vertices() -> np.ndarray:
        ranks = rng.uniform(1, (rows + 1) ** power, edges) ** (1 / power) - 1
        return rng.permutation(rows).astype(np.int32).take(ranks.astype(np.int32), mode="clip")

    return coo_array((rng.uniform(-1, 1, edges), (vertices(), vertices())), shape=(rows, rows))
