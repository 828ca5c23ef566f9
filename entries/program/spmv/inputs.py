"""A dataset's matrix as the kernels take it. A buffer cannot be empty, so no entries become one that no row holds."""

from typing import Any

import numpy as np

from ckrepo import CkError


def indices(dataset: dict[str, Any]) -> np.ndarray:
    return dataset["indices"] if dataset["nnz"] else np.zeros(1, np.int32)


def values(dataset: dict[str, Any], dtype: str) -> np.ndarray:
    stored = dataset["values"]
    if stored.dtype.kind == "c":
        raise CkError("the matrix is complex, and spmv multiplies real ones; choose a real-valued dataset")
    # A sum that overflows in one order and not in another has no right answer.
    limit = float(np.finfo(dtype).max) / max(dataset["max_row"], 1)
    if dataset["nnz"] and not -limit <= float(stored.min()) <= float(stored.max()) <= limit:
        largest = np.abs(stored[np.isfinite(stored)]).max(initial=0)
        if largest > limit:
            advice = "give --dtype=float64" if dtype == "float32" else "scale it down"
            raise CkError(f"the matrix holds a value of size {largest:g}, too large to sum in {dtype}; {advice}")
    return stored if dataset["nnz"] else np.zeros(1)


def dense(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    from scipy.sparse import csr_array

    return csr_array((values, indices, indptr), shape=(len(indptr) - 1, len(x))).toarray()
