"""The operators and functions that expressions may use, each held to a budget."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

MAX_STEPS = 1_000_000
MAX_BITS = 4096

_SEQUENCES = (str, list, tuple, range)


class Budget:
    """Counts the items that one evaluation makes or visits, before it does so."""

    __slots__ = ("left",)

    def __init__(self) -> None:
        self.left = MAX_STEPS

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise ValueError(f"it takes more than {MAX_STEPS:,} steps")

    def spend_on(self, value: Any, times: int = 1) -> Any:
        """Pay for a value's whole size, since a list can hold the same long list many times."""
        if isinstance(value, (*_SEQUENCES, dict)):
            self.spend(len(value) * times)
            if not isinstance(value, str | range):
                for item in value.values() if isinstance(value, dict) else value:
                    if not isinstance(item, int | float):
                        self.spend_on(item, times)
        return value


def _bounded(value: Any) -> Any:
    if isinstance(value, int) and value.bit_length() > MAX_BITS:
        raise OverflowError(f"a number has more than {MAX_BITS} bits")
    return value


def _add(budget: Budget, left: Any, right: Any) -> Any:
    return budget.spend_on(left) + budget.spend_on(right)


def _multiply(budget: Budget, left: Any, right: Any) -> Any:
    for sequence, times in ((left, right), (right, left)):
        if isinstance(sequence, _SEQUENCES) and isinstance(times, int):
            budget.spend_on(sequence, max(times, 0))
    return _bounded(left * right)


def _modulo(_: Budget, left: Any, right: Any) -> Any:
    if isinstance(left, str):
        raise TypeError("% does not format text here")
    return left % right


def _power(_: Budget, base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and (abs(base).bit_length() - 1) * exponent > MAX_BITS:
        raise OverflowError(f"a number has more than {MAX_BITS} bits")
    if isinstance(result := base**exponent, complex):
        raise ValueError("the result is not a real number")
    return _bounded(result)


def _shift_left(_: Budget, value: Any, bits: Any) -> Any:
    return _bounded(value << min(bits, MAX_BITS + 1))


def _round(value: Any, digits: int | None = None) -> Any:
    return round(value, None if digits is None else max(-MAX_BITS, digits))


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _round_up(value: int, step: int) -> Any:
    return _bounded(_divide_up(value, step) * step)


def _free(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *arguments: function(*arguments)


def _charged(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda budget, *arguments: budget.spend_on(function(*map(budget.spend_on, arguments)))


BINARY: dict[type[ast.operator], Callable[[Budget, Any, Any], Any]] = {
    ast.Add: _add,
    ast.Sub: _free(operator.sub),
    ast.Mult: _multiply,
    ast.Div: _free(operator.truediv),
    ast.FloorDiv: _free(operator.floordiv),
    ast.Mod: _modulo,
    ast.Pow: _power,
    ast.LShift: _shift_left,
    ast.RShift: _free(operator.rshift),
    ast.BitAnd: _free(operator.and_),
    ast.BitOr: _free(operator.or_),
    ast.BitXor: _free(operator.xor),
}

UNARY: dict[type[ast.unaryop], Callable[[Any], Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Invert: operator.invert,
}

COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}

_PLAIN_FUNCTIONS: list[Callable[..., Any]] = [abs, min, max, int, float, str, bool, list, range, any, all]
_PLAIN_FUNCTIONS += [math.ceil, math.floor, math.sqrt, math.log2, math.log10]

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: _charged(function) for function in _PLAIN_FUNCTIONS},
    "len": _free(len),
    "sum": _charged(lambda values: sum(values)),  # no start value: summing lists takes quadratic time
    "pow": _power,
    "round": _free(_round),
    "cdiv": _free(_divide_up),
    "round_up": _free(_round_up),
}
