"""Turns what a user typed, or passed to `access()`, into the type that an action declares."""

import math
import numbers
import os
import re
import types
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from ckrepo.errors import CkError, suggest

_SECONDS = {"": 1.0, "us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}
_SWITCH_WORDS = dict.fromkeys(("yes", "true", "on", "1"), True) | dict.fromkeys(("no", "false", "off", "0"), False)


def to_switch(value: Any) -> bool:
    word = str(value).lower() or "no"  # CK passes "" for a switch that is off
    if word not in _SWITCH_WORDS:
        raise ValueError("expected yes or no")
    return _SWITCH_WORDS[word]


def switch_or(kind: Any) -> Callable[[Any], Any]:
    """For a flag that stands alone, or with a value of this kind."""
    return lambda value: to_switch(value) if str(value).lower() in ("", *_SWITCH_WORDS) else _convert(value, kind)


def to_integer(value: Any) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if re.fullmatch(r"\s*[-+]?\d{1,30}\s*", str(value)):
        return int(value)
    number = to_number(value, "a whole number")
    if not number.is_integer():
        raise ValueError("expected a whole number")
    return int(number)


def to_number(value: Any, expected: str = "a number") -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if isinstance(value, bool) or not math.isfinite(number):
        raise ValueError(f"expected {expected}")
    return number


def _to_count(value: Any) -> int:
    if (count := to_integer(value)) < 1:
        raise ValueError("expected 1 or more")
    return count


def _to_seconds(value: Any) -> float:
    expected = "a positive time such as 500ms, 30s, 5m or 1h"
    amount = str(value).strip().lower().rstrip("hminsu")
    unit = str(value).strip().lower()[len(amount) :]
    if unit not in _SECONDS or to_number(amount, expected) <= 0:
        raise ValueError(f"expected {expected}")
    return float(amount) * _SECONDS[unit]


def _to_fraction(value: Any) -> float:
    expected = "a percentage such as 5%, or a fraction under 1"
    text = str(value).strip()
    fraction = to_number(text.removesuffix("%"), expected) / (100 if text.endswith("%") else 1)
    if fraction < 0 or (fraction >= 1 and not text.endswith("%")):
        raise ValueError(f"expected {expected}")
    return fraction


def _to_text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real | os.PathLike):
        raise ValueError("expected text")
    return str(value)


def _to_unicode(value: Any) -> str:
    """Bytes that are not UTF-8 arrive as surrogates, which only a file's name can hold."""
    text = _to_text(value)
    if not text.isascii() and re.search("[\ud800-\udfff]", text) and not os.path.exists(text):  # noqa: PTH110
        raise ValueError("expected text in UTF-8")
    return text


def _to_path(value: Any) -> Path:
    if not (text := _to_text(value)) or "\0" in text:
        raise ValueError("expected a path")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def _to_mapping(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        from ckrepo.safe_yaml import parse_yaml

        value = parse_yaml(value, "the value")
    if not isinstance(value, Mapping):
        raise ValueError('expected keys and values, such as {"a": 1}')
    return dict(value)


def _to_words(value: Any) -> list[str]:
    return list(map(_to_unicode, value if isinstance(value, list | tuple) else [value]))


Words = Annotated[list[str], _to_words]  # a comma does not split one
Count = Annotated[int, _to_count]
Seconds = Annotated[float, _to_seconds]
Fraction = Annotated[float, _to_fraction]

_CONVERTERS: dict[Any, Callable[[Any], Any]] = {
    bool: to_switch,
    int: to_integer,
    float: to_number,
    str: _to_unicode,
    Path: _to_path,
    dict: _to_mapping,
}


def split_words(text: str) -> list[str]:
    """As a shell splits them, with no expansion."""
    import shlex  # it would slow the start of every command

    try:
        return shlex.split(text)
    except ValueError as error:
        raise CkError(f"cannot split {text!r} into arguments: {error}") from error


def without_none(kind: Any) -> Any:
    """`X | None` -> `X`. A wider union takes its value as it comes."""
    if typing.get_origin(kind) not in (typing.Union, types.UnionType):
        return kind
    members = [member for member in typing.get_args(kind) if member is not type(None)]
    return members[0] if len(members) == 1 else Any


def convert(value: Any, kind: Any, name: str) -> Any:
    """`value` as a `kind`; the error names the flag or setting `name`."""
    try:
        return _convert(value, without_none(kind))
    except ValueError as error:
        raise CkError(f"bad value {str(value)[:80]!r} for {name}: {error}") from error


def _convert(value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return arguments[1](value)
    if origin is Literal:
        for choice in arguments:
            if str(value).casefold() == choice.casefold():
                return choice
        raise ValueError(f"not a choice{suggest(str(value), arguments)}")
    if origin is list:
        if isinstance(value, str):
            value = [item.strip() for item in value.split(",") if item.strip()]
        return [_convert(item, arguments[0]) for item in (value if isinstance(value, list | tuple) else [value])]
    converter = _CONVERTERS.get(origin or kind)
    return converter(value) if converter else value
