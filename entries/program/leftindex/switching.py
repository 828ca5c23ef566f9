"""Left indexing, `X[a:b, c:d] = B`, as SystemML does it, with its timers."""

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from ckrepo import timer


class Matrix:
    def __init__(self, n: int, turn_point: float, in_place: bool) -> None:
        self.n, self.turn_point, self.in_place = n, turn_point, in_place
        self.storage: csr_array | np.ndarray = csr_array((n, n))
        self.nnz = 0

    def write(self, top: int, left: int, block: np.ndarray) -> None:
        bottom, right = top + block.shape[0], left + block.shape[1]
        old = self.storage
        if isinstance(old, csr_array):
            with timer("csrlix", fine=True):
                band = old[top:bottom]
                band = hstack([band[:, :left], csr_array(block), band[:, right:]], format="csr")
                self.storage = vstack([old[:top], band, old[bottom:]], format="csr")
            self.nnz = self.storage.nnz
        else:
            if not self.in_place:  # another variable may still hold the old matrix
                with timer("lixcp", fine=True):
                    self.storage = old.copy()
            self.nnz += np.count_nonzero(block) - np.count_nonzero(old[top:bottom, left:right])
            self.storage[top:bottom, left:right] = block
        self._choose_storage()

    def _choose_storage(self) -> None:
        cells = self.n * self.n
        sparse_bytes, dense_bytes = 12 * self.nnz + 4 * (self.n + 1), 8 * cells
        wants_sparse = self.nnz / cells < self.turn_point and sparse_bytes < dense_bytes
        if isinstance(self.storage, csr_array) and not wants_sparse:
            with timer("s2d", fine=True):
                self.storage = self.storage.toarray()
        elif isinstance(self.storage, np.ndarray) and wants_sparse:
            with timer("d2s", fine=True):
                self.storage = csr_array(self.storage)


def write_blocks(n: int, corners: np.ndarray, blocks: np.ndarray, turn_point: float, in_place: int) -> np.ndarray:
    matrix = Matrix(n, turn_point, bool(in_place))
    for (top, left), block in zip(corners, blocks, strict=True):
        with timer("lix"):
            matrix.write(top, left, block)
    with timer("export"):
        return matrix.storage.toarray() if isinstance(matrix.storage, csr_array) else matrix.storage
