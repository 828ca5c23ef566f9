"""An action: one typed function, whose signature and docstring give its keys, flags and help."""

import inspect
import re
import typing
from collections.abc import Callable, Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from ckrepo.gc_pause import paused_gc
from ckrepo.values import without_none


def resolve(reference: Any) -> Any:
    """The object itself, or the one that the text "package.module:name" names."""
    if not isinstance(reference, str):
        return reference
    module, _, name = reference.partition(":")
    with paused_gc():  # a large library's import would set off dozens of collections
        return getattr(import_module(module), name)


class Action(NamedTuple):
    """
    `function` may start with a positional `Target` (what the command named) or `Entry` (that, looked up).
    Its keyword-only parameters are the flags: a trailing `_` is dropped, a dataclass stands for a flag for
    each of its fields, and `**rest` takes unknown ones. It returns a dict and prints nothing.
    """

    name: str
    function: Callable[..., Mapping[str, Any]] | str
    module: str | None = None  # None: it works on any module
    show: Callable[[dict[str, Any]], str] | str | None = None  # the result as text; JSON by default
    aliases: tuple[str, ...] = ()
    python_only: tuple[str, ...] = ()  # result keys that `--out=json` leaves out, such as a figure
    no_entries: bool = False  # on a module's `list`: it lists other things, so the entry actions do not apply
    prepare: str | None = None  # a function that starts something slow, before `function` is even imported
    words: str = ""  # the flag that gets the command's plain words, where those are not names of entries
    second_name: str = ""  # the flag to suggest when the command names a second entry


class OtherKeys(dict[str, Any]):
    """An action with a parameter of this type gets there the keys that are none of its flags, whatever their names."""

    def __init__(self, keys: Mapping[str, Any] | None = None, flags: Mapping[str, bool] | None = None) -> None:
        super().__init__(keys or {})
        self.flags = flags or {}  # each of the action's flags -> whether the request gave it


class Flag(NamedTuple):
    key: str
    parameter: str
    kind: Any
    default: Any
    help: str
    group: str | None  # the dataclass parameter that it is a field of

    @property
    def is_switch(self) -> bool:
        return self.kind is bool or self.default is False  # one that takes other values takes them only with =

    @property
    def is_required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def spelling(self) -> str:
        return spell_flag(self.key)


class Signature(NamedTuple):
    summary: str
    subject: Any  # the type of the positional parameter, or None
    flags: dict[str, Flag]
    groups: dict[str, Any]
    takes_rest: bool
    other_keys: str | None  # the parameter of the type `OtherKeys`


def spell_flag(key: str) -> str:
    return "--" + key.replace("_", "-")


@lru_cache(maxsize=512)  # a script may call one action thousands of times
def read_signature(function: Any, group: str | None = None) -> Signature:
    """Read a function, or a dataclass of flags."""
    hints = typing.get_type_hints(function, include_extras=True)
    summary, helps = _split_docstring(function)
    flags: dict[str, Flag] = {}
    subject, groups, takes_rest, other_keys = None, {}, False, None
    for name, parameter in inspect.signature(function).parameters.items():
        kind = without_none(hints.get(name, Any))
        if parameter.kind is parameter.VAR_KEYWORD:
            takes_rest = True
        elif parameter.kind is not parameter.KEYWORD_ONLY and not _is_group(function):
            subject = kind
        elif kind is OtherKeys:
            takes_rest, other_keys = True, name
        elif _is_group(kind):
            groups[name] = kind
            flags |= read_signature(kind, name).flags
        else:
            key = name.removesuffix("_")
            flags[key] = Flag(key, name, kind, parameter.default, helps.get(name) or helps.get(key, ""), group)
    return Signature(summary, subject, flags, groups, takes_rest, other_keys)


def _is_group(kind: Any) -> bool:
    """A dataclass or a named tuple. The second is for `list`, which starts sooner without importing dataclasses."""
    return hasattr(kind, "__dataclass_fields__") or hasattr(kind, "_fields")


def _split_docstring(function: Any) -> tuple[str, dict[str, str]]:
    summary, _, arguments = f"\n{inspect.getdoc(function) or ''}".partition("\nArgs:\n")
    items = re.findall(r"^    (\w+): (.*(?:\n     +.*)*)", arguments, re.MULTILINE)
    helps = {name: " ".join(text.split()) for name, text in items}
    for base in getattr(function, "__bases__", ()):
        if _is_group(base):
            helps = _split_docstring(base)[1] | helps
    return summary.strip(), helps
