"""Compiler options. Those that name headers are taken out, since drivers differ on paths and would hide an edit."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ckrepo import CkError
from ckrepo_modules.common.expressions import ExpressionError, evaluate, parse_expression

_WORD = re.compile(r"""(?:\{[^{}]*\}|"[^"]*"|'[^']*'|\\.|\S)+""")
_QUOTING = re.compile(r""""([^"]*)"|'([^']*)'|\\(.)""")
_PATH_OPTION = re.compile(r"(-I|-iquote|-isystem|-include|--include-path|--pre-include)[\s=]*(.*)", re.DOTALL)
_BRACES = re.compile(r"\{\*?([^{}]+)\}")


class Options(NamedTuple):
    words: list[str]  # for the compiler
    folders: list[str]  # to look for headers in
    headers: list[str]  # to read before the source


def split_options(items: Iterable[str], directory: Path) -> Options:
    options, words = Options([], [], []), _words(items, directory)
    for word in words:
        if not (found := _PATH_OPTION.fullmatch(word)):
            options.words.append(word)
            continue
        path = _QUOTING.sub(lambda quoted: "".join(quoted.groups("")), found[2] or next(words, ""))
        (options.headers if found[1].endswith("-include") else options.folders).append(path)
    return options


def _words(items: Iterable[str], directory: Path) -> Iterator[str]:
    """An item may hold several options, but one that names an existing path is whole."""
    for item in items:
        path = found[2] if (found := _PATH_OPTION.fullmatch(item)) else item
        is_path = False
        with suppress(OSError, ValueError):
            is_path = " " in path and (directory / path).exists()
        yield from [item] if is_path else _WORD.findall(item)


def placeholders(word: str) -> list[str]:
    return [found[1] for found in _BRACES.finditer(word) if _is_placeholder(found[1])]


def _is_placeholder(text: str) -> bool:
    """Braces that hold no name are C's, as in -DWEIGHTS={1,2,1}."""
    with suppress(ExpressionError):
        return bool(parse_expression(text).names)
    return False


def fill_in(words: list[str], names: Mapping[str, Any]) -> list[str]:
    """A value may hold several options, or none."""

    def value(found: re.Match[str]) -> str:
        if not _is_placeholder(found[1]):
            return found[0]
        given = evaluate(found[1], names)
        return " ".join(map(str, given)) if isinstance(given, list | tuple) else str(given)

    filled = [part for word in words for part in _WORD.findall(_BRACES.sub(value, word))]
    if chosen := next(filter(_PATH_OPTION.fullmatch, filled), None):
        raise CkError(computed_path_advice(chosen))
    return filled


def computed_path_advice(option: str) -> str:
    return f"an expression cannot choose where headers are ({option}); let a tunable name the header: #include HEADER"
