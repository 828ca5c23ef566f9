"""A program that is given to `access()` as a dict. It is written to the cache, and is then like any other."""

import os
import re
from collections.abc import Mapping
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any

from ckrepo import CkError
from ckrepo.documents import strict_json
from ckrepo.files import write_atomically
from ckrepo.limits import MAX_NESTING
from ckrepo_modules.common.digests import PICKLED, digest_of
from ckrepo_modules.program.description.layout import cached_program, laid_out_once, place_files
from ckrepo_modules.program.description.model import DESCRIPTION_FILE
from ckrepo_modules.program.description.schema import BFLOAT16
from ckrepo_modules.program.description.triton_source import is_triton_kernel, triton_source

_FUNCTION_KEYS = ("reference", "tolerance", "check", "generator", "function", "setup", "rewrite_binary")
_FILE_KEYS = ("source", "file", "expect_file", "stdin")
_ELEMENTS = "elements"
_DEFINITION = re.compile(r"^def (\w+)", re.MULTILINE)


def write_inline_program(description: Mapping[str, Any], under: Path | None = None) -> Path:
    """The directory that holds the program; the same one for the same content. By default it is in the cache."""
    sources = description.get("sources") or {}
    if not isinstance(sources, Mapping) or not all(isinstance(text, str) for text in sources.values()):
        raise CkError("the program's 'sources' must map file names to their text")
    writer = _Writer()
    for name, text in sources.items():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise CkError(f"{name!r} under 'sources' must be a plain relative file name")
        writer.files[name] = text.encode()
    plain = writer.to_files({key: value for key, value in description.items() if key != "sources"}, ())
    if writer.elements and "params" not in plain and f"{_ELEMENTS!r}:" not in str(plain):
        # Otherwise calls with arrays of different sizes would be recorded as one problem.
        plain["params"] = {_ELEMENTS: {"choices": [writer.elements]}}
    try:
        writer.files[DESCRIPTION_FILE] = strict_json(plain).encode()
    except TypeError as error:
        raise CkError(f"the program holds a value that it cannot use: {error}") from error
    pickles = {name: content for name, content in writer.files.items() if name.endswith(PICKLED)}
    hashed = writer.files | {name: content.partition(b"\n")[0] for name, content in pickles.items()}
    digest = digest_of({name: sha256(content).hexdigest() for name, content in hashed.items()})
    directory = under / digest if under else cached_program(digest)
    laid_out_once(directory, lambda stage: place_files(stage, writer.files))
    for name, content in pickles.items():  # the same code may now stand on other lines
        if (directory / name).read_bytes() != content:
            write_atomically(directory / name, content, durable=False)
    return directory


class _Writer:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.elements = 0  # in the largest array that was given

    def to_files(self, value: Any, keys: tuple[str, ...]) -> Any:
        """`value`, with each function, array and source text in it replaced by the name of a file."""
        if len(keys) > MAX_NESTING:
            raise CkError(f"the program is nested more than {MAX_NESTING} levels deep")
        key, stem = keys[-1] if keys else "", re.sub(r"\W", "_", "_".join(keys).removeprefix("variants_"))
        if keys[-2:-1] == ("arrays",):
            value = self._array(value, stem)
        elif keys == ("reference",) and (_is_array(value) or isinstance(value, Mapping)):
            return self._save(value, stem)
        elif key == "dtype" and not isinstance(value, str):
            import numpy as np

            return np.dtype(value).name
        elif key in _FUNCTION_KEYS and (
            callable(value) or is_triton_kernel(value) or (isinstance(value, str) and "def " in value)
        ):
            return self._function(value, stem)
        elif key == "source" and isinstance(value, str) and re.search("[\n{]", value):
            self.files[f"{stem}.cl"] = value.encode()
            return f"{stem}.cl"
        elif (
            key in (*_FUNCTION_KEYS, *_FILE_KEYS)
            or keys[-2:] in (("files", ""), ("source", ""))
            or keys[-2:-1] == ("expect_files",)
        ) and isinstance(value, str | Path):
            file = str(value).partition(":")[0]
            return os.path.abspath(value) if file not in self.files and os.path.exists(file) else str(value)  # noqa: PTH100, PTH110
        elif keys[-2:-1] == ("args",) and _is_array(value):
            if value.shape:
                raise CkError("'args' names the arrays; give each one under 'arrays'")
            return f"{value.dtype}({value.item()!r})"
        if isinstance(value, Mapping):
            return {name: self.to_files(item, (*keys, str(name))) for name, item in value.items()}
        return (
            [self.to_files(item, (*keys, "")) for item in value] if isinstance(value, list | tuple | range) else value
        )

    def _array(self, value: Any, stem: str) -> Any:
        """An array alone, or the key `data`, stands for `file`."""
        if _is_array(value):
            value = {"data": value}
        if isinstance(value, Mapping) and "data" in value:
            return {key: item for key, item in value.items() if key != "data"} | {
                "file": self._save(value["data"], stem)
            }
        return value

    def _save(self, value: Any, stem: str) -> str:
        import numpy as np

        content, name = BytesIO(), f"{stem}.npz" if isinstance(value, Mapping) else f"{stem}.npy"
        arrays = {key: np.asarray(item) for key, item in (value if isinstance(value, Mapping) else {"": value}).items()}
        if any(array.dtype.kind not in "biufc" and array.dtype.name != BFLOAT16 for array in arrays.values()):
            raise CkError(f"the program's {stem} must hold numbers")
        if isinstance(value, Mapping):
            np.savez(content, **arrays)  # type: ignore[arg-type]
        else:
            np.save(content, arrays[""])
        self.files[name] = content.getvalue()
        self.elements = max([self.elements, *(array.size for array in arrays.values())])
        return name

    def _function(self, value: Any, stem: str) -> str:
        if is_triton_kernel(value):
            value = triton_source(value)
        if isinstance(value, str):
            from textwrap import dedent

            self.files[f"{stem}.py"] = dedent(value).encode()
            return f"{stem}.py:{(_DEFINITION.findall(dedent(value)) or ['function'])[-1]}"
        from ckrepo_modules.program.description.pickled import pickled_function

        try:
            self.files[stem + PICKLED] = pickled_function(value)
        except Exception as error:
            raise CkError(f"the program's {stem} cannot be sent to a worker process: {error}") from error
        return f"{stem}{PICKLED}:function"


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, type)
