"""Reads .npy, .npz and raw binary files. Nothing is unpickled."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckrepo import CkError

NPY_MAGIC = np.lib.format.MAGIC_PREFIX
ZIP_MAGIC = (b"PK\3\4", b"PK\5\6")  # the second starts an empty archive


def read_npy(path: Path) -> NDArray[Any]:
    array: np.memmap[Any, Any] = np.lib.format.open_memmap(path, mode="r")
    if array.offset + array.nbytes < path.stat().st_size:
        raise CkError("more data follows its array; save several arrays with numpy.savez")
    return np.atleast_1d(array)


def read_npz(path: Path) -> Any:
    """The arrays by name, or the sparse matrix that `scipy.sparse.save_npz` wrote."""
    with np.load(path, allow_pickle=False) as archive:
        if not {"format", "shape", "data"} <= set(archive):
            arrays = dict(archive)
            if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
                raise CkError("it is a zip archive, but not of .npy files; unzip it and import the file inside")
            return arrays
    from scipy.sparse import load_npz

    matrix = load_npz(path)
    if matrix.ndim != 2:
        raise CkError(f"its sparse array has the shape {matrix.shape}, and a matrix needs two dimensions")
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # loading trusts the indices
    return matrix


def read_raw(path: Path, dtype: str, shape: list[int] | None) -> NDArray[Any]:
    if dtype.lower() in ("float", "int", "uint", "long", "complex"):
        raise CkError(f"--dtype={dtype} has one width in C and may have another in numpy; name it, as in float32")
    try:
        element = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        element = np.dtype(object)
    if element.kind not in "biufc":
        raise CkError(f"--dtype={dtype} is not a numeric type; give one like float32, uint8 or '>i2' (big-endian)")
    size = path.stat().st_size
    count, odd_bytes = divmod(size, element.itemsize)
    if odd_bytes or not count:
        raise CkError(f"its {size:,} bytes are not one or more whole {element.name} values")
    if shape and math.prod(shape) != count:
        raise CkError(f"it holds {count:,} {element.name} values, but --shape calls for {math.prod(shape):,}")
    return np.memmap(path, element, "r", shape=tuple(shape or [count]))
