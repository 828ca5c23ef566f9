"""A dataset's contents: one dict of its arrays and its scalar facts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ckrepo import CkError
from ckrepo_modules.common.array_cache import cached_arrays
from ckrepo_modules.common.user_code import call_with, load_function
from ckrepo_modules.dataset.description import FORMAT, Description
from ckrepo_modules.dataset.sparse import matrix_contents


def stored_contents(directory: Path, description: Description) -> dict[str, Any]:
    contents = dict(description.facts)
    for name, file in description.arrays.items():
        try:
            contents[name] = np.asarray(np.lib.format.open_memmap(directory / file, mode="r"))
        except (ValueError, EOFError) as error:
            raise CkError(f"{directory / file} is not a readable .npy file: {error}") from error
    return contents


def generated_contents(
    directory: Path, generator: str, checksum: str, params: dict[str, Any], seed: int
) -> dict[str, Any]:
    def generate() -> dict[str, Any]:
        file, _, name = generator.rpartition(":")
        made = call_with(load_function(directory / file, name), {**params, "rng": np.random.default_rng(seed)})
        return contents_of(made)

    return cached_arrays(["dataset", FORMAT, checksum, params, seed], generate)


def contents_of(data: Any) -> dict[str, Any]:
    """`data` is a SciPy sparse matrix, an array, or a dict of arrays and numbers."""
    if hasattr(data, "tocsr"):
        return matrix_contents(data)
    named = data if isinstance(data, Mapping) else {"data": data}
    arrays = {name: np.asarray(value) for name, value in named.items()}
    for name, array in arrays.items():
        if not str(name).isidentifier():
            raise CkError(f"{name!r} cannot name an array: use letters, digits and _")
        if array.dtype.kind not in ("biufc" if array.ndim else "biufU"):
            raise CkError(f"the array {name!r} holds {array.dtype}, and a dataset's arrays hold numbers")
    contents = {name: array if array.ndim else array.item() for name, array in arrays.items()}
    shapes = [array.shape for array in arrays.values() if array.ndim]
    return _shape_facts(shapes[0]) | contents if len(shapes) == 1 else contents


def _shape_facts(shape: tuple[int, ...]) -> dict[str, Any]:
    size = int(np.prod(shape))
    return {"size": size, "rows": shape[0], "cols": int(np.prod(shape[1:]))}
