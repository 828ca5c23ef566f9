"""A sparse matrix as a dataset holds it: CSR arrays, and the facts by which a program chooses a kernel."""

from typing import Any

import numpy as np

from ckrepo.errors import CkError

MAX_SIDE = 500_000_000  # each row costs memory, whether or not the file gives it an entry
MAX_ENTRIES = 2**31 - 2**20  # indices have 32 bits, and kernels count a little past the end
_AT_ONCE = 32  # the work-items of a GPU's warp, and the float32 values in its cache line


def check_size(rows: int, cols: int, entries: float) -> None:
    if not (0 < rows <= MAX_SIDE and 0 < cols <= MAX_SIDE):
        raise CkError(f"a {rows:,} x {cols:,} matrix is out of range: each dimension must be from 1 to {MAX_SIDE:,}")
    if entries > MAX_ENTRIES:
        raise CkError(f"{entries:,.0f} entries are more than the limit of {MAX_ENTRIES:,} for a sparse matrix")


def scatter(indices: Any) -> float:
    """Cache lines of x for each entry, when 32 neighbouring entries are read at once: 1 if none is shared."""
    if len(indices) < _AT_ONCE:
        return 0.0
    starts = np.linspace(0, len(indices) - _AT_ONCE, 1000, dtype=int)
    lines = np.sort(indices[starts[:, None] + np.arange(_AT_ONCE)] // _AT_ONCE)
    return round(float(1 + np.count_nonzero(np.diff(lines)) / len(starts)) / _AT_ONCE, 3)


def matrix_contents(matrix: Any) -> dict[str, Any]:
    """`matrix` is any of SciPy's sparse kinds. Repeated positions are summed, and stored zeros stay."""
    rows, cols = matrix.shape
    check_size(rows, cols, matrix.nnz)
    csr = matrix.tocsr()
    csr.sum_duplicates()
    lengths = np.diff(csr.indptr)
    return {
        "indptr": csr.indptr.astype(np.int32, copy=False),
        "indices": csr.indices.astype(np.int32, copy=False),
        "values": csr.data,
        "rows": int(rows),
        "cols": int(cols),
        "nnz": int(csr.nnz),
        "min_row": int(lengths.min()),
        "max_row": int(lengths.max()),
    }
