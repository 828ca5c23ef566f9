"""The commands that `time` is given, with a value for each `{placeholder}`."""

import itertools
import math
import re
from typing import Any

from ckrepo import CkError
from ckrepo.actions import OtherKeys, spell_flag
from ckrepo.errors import nearest, suggest
from ckrepo_modules.program.description.schema import Parameter, Scalar
from ckrepo_modules.program.description.values import parameter_values

QUOTE_THEM = "give each command as one quoted word, as in: ck-lite time 'gzip -1 -c f' 'gzip -9 -c f'"
MAX_COMMANDS = 1000
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_NUMBERS = re.compile(r"(-?(0|[1-9]\d*)(\.\.-?\d+(:[x*]?\d+)?)?(,|$))+")
_DECIMAL_RANGE = re.compile(r"-?\d+(\.\d+)?\.\.-?\d+(\.\d+)?:[x*]?[\d.]+")


def command_cases(commands: list[str], prepare: str, given: OtherKeys) -> list[tuple[str, dict[str, Scalar]]]:
    """Each command in turn, with every combination of the values that it names."""
    named = {name for text in (*commands, prepare) for name in _PLACEHOLDER.findall(text)}
    values = {}
    for key, value in given.items():
        if (name := key.removeprefix("param.")) not in named:
            flag, known = spell_flag(key), list(map(spell_flag, given.flags))
            advice = suggest(flag, known) if len(key) > 2 and nearest(flag, known) else ""
            advice = advice or f"; {QUOTE_THEM}" * may_be_unquoted(commands)
            raise CkError(f"time has no flag {flag}, and no command holds {{{name}}}{advice}")
        values[name] = _values(name, value)
    cases: list[tuple[str, dict[str, Scalar]]] = []
    for text in commands:
        own = {name: listed for name, listed in values.items() if name in _PLACEHOLDER.findall(f"{text} {prepare}")}
        if len(cases) + math.prod(map(len, own.values())) > MAX_COMMANDS:
            raise CkError(f"that makes more than {MAX_COMMANDS:,} commands; list fewer values")
        cases += [(text, dict(zip(own, chosen, strict=True))) for chosen in itertools.product(*own.values())]
    return cases


def _values(name: str, given: Any) -> list[Scalar]:
    """A word reaches its command as it was typed, so only those that print the same become numbers."""
    text = ",".join(map(str, given)) if isinstance(given, list | tuple | range) else str(given)
    if _NUMBERS.fullmatch(text) or _DECIMAL_RANGE.fullmatch(text):
        return parameter_values(name, text, Parameter(), 1 if _NUMBERS.fullmatch(text) else 1.0)
    words = [str(word) for word in given] if isinstance(given, list | tuple) else text.split(",")
    is_decimal = all(re.fullmatch(r"-?\d+\.\d+", word) and str(float(word)) == word for word in words)
    return list(dict.fromkeys(map(float, words) if is_decimal else words))


def filled(text: str, values: dict[str, Scalar]) -> str:
    """Other braces stay, as awk and the shell need theirs."""
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), text)


def shown(text: str, values: dict[str, Scalar]) -> str:
    """As it runs, and then the values that only its --prepare takes."""
    others = " ".join(f"{name}={value}" for name, value in values.items() if name not in _PLACEHOLDER.findall(text))
    return filled(text, values) + (f" ({others})" if others else "")


def may_be_unquoted(commands: list[str]) -> bool:
    return all(len(command.split()) == 1 for command in commands)
