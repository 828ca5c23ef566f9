"""Reads a launch's arguments, and works out those that are passed by value."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ckrepo.errors import suggest
from ckrepo.words import plain
from ckrepo_modules.common.expressions import evaluate
from ckrepo_modules.program.description.schema import DTYPES, Array, split_vector
from ckrepo_modules.program.runner import Job, PointFailure, Reader

LOCAL, NULL = "local", "null"
_CALL = re.compile(r"(\w+)\((.+)\)", re.DOTALL)
NULLS = ("null", "NULL", "None")


class Argument(NamedTuple):
    """An array (`kind` is None), a null pointer, local memory, or a value of the type `kind`."""

    kind: str | None
    value: str

    def __str__(self) -> str:
        return self.value if self.kind in (None, NULL) else f"{self.kind}({self.value})"


def read_argument(text: str, arrays: Mapping[str, Array], reader: Reader, key: str) -> Argument:
    if text in arrays:
        return Argument(None, text)
    if text in NULLS:
        return Argument(NULL, NULL)
    if call := _CALL.fullmatch(text):
        if call[1] != LOCAL and not _is_type(call[1]):
            reader.element_type(call[1], key)
        reader.expression(_without_imaginary(call[2]), key, arrays)
        return Argument(call[1], _without_imaginary(call[2]))
    reader.expression(text, key, [text])
    if text.isidentifier() and text not in (reader.names or ()):
        raise reader.error(key, f"no array {text!r}{suggest(text, arrays)}")
    raise reader.error(key, f"a scalar needs its type, as in int32({text}) or float32({text})")


def _is_type(name: str) -> bool:
    return name in DTYPES or bool(split_vector(name))


def _without_imaginary(text: str) -> str:
    """Expressions have no complex numbers, so `2+0.5j` becomes its two parts."""
    with suppress(ValueError):
        if re.search(r"[\d.]j", text):
            number = complex(text.replace(" ", ""))
            return f"float('{number.real}'), float('{number.imag}')"
    return text


def value_of(job: Job, argument: Argument, names: Mapping[str, Any]) -> Any:
    """A numpy array of one element, or of a vector's. With one value, `float16` and `int8` are numpy's types."""
    import numpy as np

    kind = str(argument.kind)
    name = kind if _is_type(kind) else str(job.value(kind))
    given = evaluate(argument.value, names)
    values = [plain(value) for value in (given if isinstance(given, list | tuple) else [given])]
    vector = split_vector(name) if len(values) > 1 or name not in DTYPES else None
    element, width = vector or (name, 1)
    dtype = np.dtype(job.type_named(element if vector else kind))
    count = 2 if dtype.kind == "c" else width
    if len(values) not in (1, count):
        wanted = "one value" if count == 1 else f"{count} values, or one"
        raise PointFailure("launch_failed", f"{argument} has {len(values)} values, but {name} takes {wanted}")
    try:
        if dtype.kind in "iu" and any(value != int(value) for value in values):
            raise ValueError
        elements = [complex(*values)] if dtype.kind == "c" else values * (width // len(values))
        # Three elements take the room of four.
        return np.array([*map(dtype.type, elements), *[dtype.type(0)] * (width == 3)], dtype)
    except (OverflowError, ValueError, TypeError) as error:
        advice = "; use // for integer division" if dtype.kind in "iu" and "/" in argument.value else ""
        raise PointFailure(
            "launch_failed", f"{argument.value} is {given!r}, which {dtype} cannot hold{advice}"
        ) from error
