"""The analysis for the balanced kernel: which rows and entries each work-group takes. It is not timed."""

from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int32]


def share_out(indptr: Indices, WG: int, SHARE: int) -> dict[str, Indices]:
    blocks = _blocks(indptr, WG * SHARE)
    return {"blocks": blocks, "cuts": _cuts(blocks[:, 0])}


def _blocks(indptr: Indices, size: int) -> Indices:
    """The first row and first entry of each block, and last those of the end."""
    starts, rows = memoryview(indptr), len(indptr) - 1
    row = entry = 0
    found = [(row, entry)]
    while row < rows:
        end_row = bisect_right(starts, entry + size, row + 1, min(row + size, rows) + 1) - 1
        # Where not even one row fits, the block is a piece of that row.
        row, entry = end_row, starts[end_row] if end_row > row else entry + size
        found.append((row, entry))
    return np.array(found, np.int32)


def _cuts(first_rows: Indices) -> Indices:
    """For each row that is cut: the row, the block of its first piece, and that of the rest of it."""
    rows, first, count = np.unique(first_rows, return_index=True, return_counts=True)
    found = np.column_stack([rows, first, first + count - 1])[count > 1]
    return found.astype(np.int32) if len(found) else np.zeros((1, 3), np.int32)  # a buffer cannot be empty
