"""Reads the values that a user gives for an array, and checks them against its declaration."""

import math
import zipfile
from pathlib import Path

import numpy as np

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.program.data.dtypes import Values, kind_of
from ckrepo_modules.program.description.schema import split_member


def read_arrays(path: Path, reference: str) -> dict[str, Values]:
    """Those of a .npy or .npz file. A lone one, or the one that `file.npz:name` picks, has an empty name."""
    file, member = split_member(reference)
    try:
        loaded = np.load(path, allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise CkError(f"{file} is not a .npy or .npz file of numbers; `import dataset` reads raw binary") from error
    if member and member not in arrays:
        raise CkError(f"{file} has no array {member!r}{suggest(member, arrays)}")
    return {"": arrays[member]} if member else arrays


def only_array(arrays: dict[str, Values], reference: str) -> Values:
    if len(arrays) != 1:
        example = f"{reference}:{next(iter(arrays), 'x')}"
        raise CkError(f"{reference} holds {len(arrays)} arrays; choose one, as in {example}")
    return next(iter(arrays.values()))


def fits_shape(values: Values, shape: tuple[int, ...]) -> bool:
    """Flat data may stand for any shape of its size, and the reverse; other shapes must be equal."""
    return values.shape == shape or (values.size == math.prod(shape) and min(values.ndim, len(shape)) <= 1)


def conform(name: str, values: Values, shape: tuple[int, ...] | None, dtype: str | None) -> Values:
    if kind_of(values.dtype) not in "biufc":
        raise CkError(f"array {name!r} must hold numbers, but its data has the type {values.dtype}")
    if shape is not None and values.shape != shape:
        if not fits_shape(values, shape):
            raise CkError(
                f"array {name!r} is declared with the shape {list(shape)}, but its data has {list(values.shape)}"
            )
        values = values.reshape(shape)
    target = np.dtype(dtype or values.dtype).newbyteorder("=")
    if values.dtype.kind == "c" and target.kind != "c":
        raise CkError(f"array {name!r} is declared as {target}, but its data is complex")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(target, order="C", copy=False)
    if target.kind in "biu" and target != values.dtype and not np.array_equal(converted, values):
        raise CkError(f"array {name!r} is declared as {target}, which cannot hold its {values.dtype} data")
    return converted
