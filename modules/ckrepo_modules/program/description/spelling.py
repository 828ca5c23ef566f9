"""Words such as `OFF` and `3.10` in a description: they compute as YAML reads them, and print as typed."""

import re
from collections.abc import Iterable
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from ckrepo.words import Switch, Word, plain, word_for
from ckrepo_modules.program.description.schema import Scalar

Spellings = dict[Scalar, Any]  # a name's value, as points record it -> the word that was typed

_NOT_A_QUANTITY = re.compile(r"[1-9]\d*\.[1-9]\d*0|[-+]?0\d+|.*:.*")  # a version, a mask, a time of day
_NOTATION = re.compile(r".*[_xbeE].*")  # 1_000, 0x10 and 1e6
_OPPOSITES = {"on": "off", "off": "on", "yes": "no", "no": "yes", "true": "false", "false": "true"}


def as_wanted(value: Any, kind: Any) -> Any:
    """Words made fit for the msgspec type `kind`: text where only text will do, and kept where anything will."""
    kinds = _members(kind)
    if Any in kinds:
        return value
    if isinstance(value, list):
        item_kind = next((get_args(one)[0] for one in kinds if get_origin(one) is list), Any)
        return [as_wanted(item, item_kind) for item in value]
    if isinstance(value, dict):
        item_kind = next((get_args(one)[1] for one in kinds if get_origin(one) is dict), Any)
        fields = fields_of(kind)
        return {
            key: as_wanted(item, fields[key].type if key in fields else item_kind)
            for key, item in value.items()
            if plain(item) is not None or key not in fields or fields[key].required  # an empty key is not given
        }
    is_text = str in kinds and not {int, float, type(plain(value))} & set(kinds)
    if isinstance(value, Word) and value.value is None and NoneType not in kinds:
        is_text = True
    return str(value) if is_text and value is not None else plain(value)


@cache
def _members(kind: Any) -> tuple[Any, ...]:
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return tuple(type(get_args(one)[0]) if get_origin(one) is Literal else one for one in members)


@cache
def fields_of(kind: Any) -> dict[str, msgspec.structs.FieldInfo]:
    """Those of a struct, or of the one in a list or a union."""
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return {field.encode_name: field for field in msgspec.structs.fields(kind)}
    return {} if get_origin(kind) is dict else next(filter(None, map(fields_of, get_args(kind))), {})


def recorded(value: Any) -> Any:
    """A listed value as points record it: as text, where the number or the truth would not tell what was typed."""
    if isinstance(value, list):
        return [recorded(item) for item in value]
    if not isinstance(value, Word):
        return value
    return (
        value.text if _is_label(value) or value.value is None or _NOT_A_QUANTITY.fullmatch(value.text) else value.value
    )


def _is_label(word: Word) -> bool:
    return isinstance(word, Switch) and word.text.lower() not in ("true", "false")


def listed_spellings(values: Iterable[Any]) -> Spellings:
    """Beside other text, as in [on, off, auto], a switch is just a word."""
    values = list(values)
    has_text = any(isinstance(value, str) for value in values)
    return {
        recorded(value): value.text if has_text and _is_label(value) else for_compilers(value)
        for value in values
        if isinstance(value, Word) and value.value is not None
    }


def default_spellings(default: Any) -> Spellings:
    """A flag can give a parameter any other value, so a notation that only its default has is not passed on."""
    if isinstance(default, Switch):
        other = _OPPOSITES[default.text.lower()]
        other = other.upper() if default.text.isupper() else other.title() if default.text.istitle() else other
        return {default.value: default, not default.value: word_for(other, not default.value)}
    return {default.value: default} if isinstance(default, Word) and not _NOTATION.fullmatch(default.text) else {}


def for_compilers(value: Any) -> Any:
    """No compiler reads YAML's 1_000."""
    return plain(value) if "_" in str(value) else value
