"""The values that a flag or a plan gives a parameter: one, a list, or a range."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from ckrepo.errors import CkError, suggest
from ckrepo.values import to_integer, to_number, to_switch
from ckrepo_modules.common.expressions import evaluate
from ckrepo_modules.program.description.compiler_flags import flag_sets, holds_flags
from ckrepo_modules.program.description.schema import Parameter, Scalar

MAX_POINTS = 100_000  # in one range, and in one sweep

ARITHMETIC = re.compile(r"\d+( *(\*\*?|<<) *\d+)+")  # such as 2**20: a number, not text
_RANGE = re.compile(r"(?P<first>[^:]+?)\.\.(?P<last>[^:]+)(?::(?P<times>[x*])?(?P<step>.+))?", re.IGNORECASE)
_RANGE_FORMS = "write a range as 128..1024:128 or 64..4096:x2"


def parameter_values(name: str, given: Any, parameter: Parameter, example: Scalar) -> list[Scalar]:
    """Values of the type of `example`, within the parameter's limits."""
    values = _read(name, given, parameter.choices or [], example)
    for value in values:
        check_parameter(name, value, parameter)
    return values


def check_parameter(name: str, value: Scalar, parameter: Parameter) -> None:
    if parameter.choices and value not in parameter.choices:
        raise _not_listed(name, value, parameter.choices)
    if not isinstance(value, str):
        if parameter.min is not None and value < parameter.min:
            raise CkError(f"{name} must be at least {parameter.min:.15g}, not {value}")
        if parameter.max is not None and value > parameter.max:
            raise CkError(f"{name} must be at most {parameter.max:.15g}, not {value}")


def tunable_values(name: str, given: Any, listed: Sequence[Scalar]) -> list[Scalar]:
    """Any number will do for a numeric tunable. Text must be listed, since it reaches a compiler."""
    if holds_flags(name, listed) and given != "all":
        return [*flag_sets(given)]
    example = next((value for value in listed if isinstance(value, float)), listed[0])
    values = _read(name, given, listed, example)
    for value in values:
        if isinstance(value, str) and value not in listed:
            raise _not_listed(name, value, listed)
    return values


def _not_listed(name: str, value: Scalar, listed: Sequence[Scalar]) -> CkError:
    return CkError(f"{name} cannot be {value!r}{suggest(str(value), map(str, listed))}")


def _read(name: str, given: Any, listed: Sequence[Scalar], example: Scalar) -> list[Scalar]:
    by_text = {str(value): value for value in listed}
    if hasattr(given, "tolist"):  # numpy's arrays and scalars
        given = given.tolist()
    if isinstance(given, range) and given[MAX_POINTS:]:
        raise CkError(f"the range of {name} has more than {MAX_POINTS:,} values")
    values: list[Scalar] = []
    try:
        for item in given if isinstance(given, list | tuple | range) else _split(str(given), by_text):
            if str(item) in by_text:
                values.append(by_text[str(item)])
            elif item == "all" and listed:
                values += listed
            elif same := _same_switch(item, listed):
                values.append(same)
            elif isinstance(item, str) and not isinstance(example, str) and (span := _RANGE.fullmatch(item)):
                values += [_typed(value, example) for value in expand_range(span, MAX_POINTS - len(values))]
            else:
                values.append(_typed(item, example))
        if not values:
            raise ValueError("expected at least one value")
    except ValueError as error:
        raise CkError(f"bad value {str(given)[:80]!r} for {name}: {error}") from error
    return list(dict.fromkeys(values))


def _same_switch(item: Any, listed: Sequence[Scalar]) -> Scalar | None:
    """Of listed words such as [ON, OFF], the one that `yes` or `0` means."""
    with suppress(ValueError):
        words = {to_switch(word): word for word in listed if isinstance(word, str) and word.isalpha()}
        return words.get(to_switch(item)) if len(words) == len(listed) else None
    return None


def _split(text: str, listed: dict[str, Scalar]) -> list[str]:
    """Split at commas, but never inside a listed value."""
    pieces = text.split(",")
    longest = 1 + max((value.count(",") for value in listed), default=0)
    items, start = [], 0
    while start < len(pieces):
        ends = range(start + longest, start, -1)
        end = next((end for end in ends if ",".join(pieces[start:end]) in listed), start + 1)
        item = ",".join(pieces[start:end])
        if item in listed or item.strip():
            items.append(item if item in listed else item.strip())
        start = end
    return items


def _typed(value: Any, example: Scalar) -> Scalar:
    if isinstance(example, bool):
        return to_switch(value)
    if isinstance(value, str) and not isinstance(example, str):
        if re.fullmatch(r"\d+(:\d+)+", value):
            raise ValueError(_RANGE_FORMS)
        value = _worked_out(value)
    if isinstance(example, int):
        return to_integer(value)
    return to_number(value) if isinstance(example, float) else str(value)


def _worked_out(text: str) -> str:
    return str(evaluate(text, {})) if ARITHMETIC.fullmatch(text) else text


def expand_range(span: re.Match[str], room: int) -> list[str]:
    """`128..1024:128` or `64..4096:x2`, both ends included. Decimal arithmetic keeps 0.1..0.3:0.1 exact."""
    try:
        first, last, step = (Decimal(_worked_out(text)) for text in (span["first"], span["last"], span["step"] or "1"))
        if not all(math.isfinite(number) for number in (first, last, step)):
            raise InvalidOperation
    except InvalidOperation:
        raise ValueError(_RANGE_FORMS) from None
    if last < first:
        raise ValueError("a range runs from the smaller value to the larger")
    if span["times"] and (step <= 1 or first <= 0):
        raise ValueError("a range that multiplies needs a positive start and a factor above 1")
    if step <= 0:
        raise ValueError("a range needs a positive step")
    values: list[str] = []
    while first <= last:
        if len(values) >= room:
            raise ValueError(f"it has more than {MAX_POINTS:,} values")
        values.append(str(first))
        first = first * step if span["times"] else first + step
    return values
