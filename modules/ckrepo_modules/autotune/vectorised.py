"""Evaluates an expression for many configurations at once, with exactly the scalar evaluator's meaning.

numpy does the operations on which it agrees with Python: those on finite floats, and on integers that a float holds
exactly. Any other part of an expression goes to the scalar evaluator, once for each distinct set of its inputs.
"""

import ast
import copy
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckrepo_modules.common.expressions import Expression, ExpressionError, parse_expression
from ckrepo_modules.program.description.model import Names

Array = NDArray[Any]

_LARGEST_EXACT = 2**53
_DIVISIONS: dict[type, np.ufunc] = {ast.Div: np.true_divide, ast.FloorDiv: np.floor_divide, ast.Mod: np.mod}
_ARITHMETIC: dict[type, np.ufunc] = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, **_DIVISIONS}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


class Column(NamedTuple):
    """A value for each configuration, and where Python would have raised instead. Either may be one for all."""

    values: Array
    failed: Any = np.False_


class _NotForNumpy(Exception):
    pass


class Scope(NamedTuple):
    """What the names in a constraint stand for."""

    tunables: Mapping[str, Sequence[Any]]
    fixed: Mapping[str, Any]
    derived: Mapping[str, Expression]  # each may use tunables and those before it

    def tunables_in(self, expression: Expression) -> set[str]:
        return {name for name in self._reached(expression) if name in self.tunables}

    def unknown_in(self, expression: Expression) -> set[str]:
        return self._reached(expression) - {*self.tunables, *self.fixed, *self.derived}

    def _reached(self, expression: Expression) -> set[str]:
        names = set(expression.names)
        for name, definition in reversed(list(self.derived.items())):
            if name in names:
                names |= definition.names
        return names

    def evaluate(self, expression: Expression, chosen: Mapping[str, Any]) -> Any:
        return expression(Names({**self.fixed, **chosen}, {name: one.text for name, one in self.derived.items()}))


def truth_of(expression: Expression, scope: Scope, choices: Mapping[str, Array]) -> Column:
    """`choices` gives, for each tunable that the expression uses, the position of its value in each configuration."""
    with np.errstate(all="ignore"):
        return _Walker(scope, choices).truth(expression.tree)


class _Walker(NamedTuple):
    scope: Scope
    choices: Mapping[str, Array]

    def truth(self, node: ast.expr) -> Column:
        match node:
            case ast.BoolOp(op=op, values=operands):
                return _short_circuit([self.truth(operand) for operand in operands], stop_at=isinstance(op, ast.Or))
        try:
            values, failed = self.number(node)
        except _NotForNumpy:
            return self._one_by_one(node, bool)
        return Column(values.astype(bool, copy=False), failed)

    def number(self, node: ast.expr) -> Column:
        try:
            return self._with_numpy(node)
        except _NotForNumpy:
            return self._one_by_one(node, lambda value: value)

    def _with_numpy(self, node: ast.expr) -> Column:
        match node:
            case ast.Name(id=name) if name in self.scope.tunables:
                return Column(_numbers(self.scope.tunables[name]).take(self.choices[name]))
            case ast.Name(id=name) if name in self.scope.derived:
                return self.number(self.scope.derived[name].tree)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                values, failed = self.truth(operand)
                return Column(~values, failed)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _negated(self.number(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _calculate(type(op), self.number(left), self.number(right))
            case ast.BoolOp(op=op, values=operands):
                return _short_circuit([self.number(operand) for operand in operands], stop_at=isinstance(op, ast.Or))
            case ast.Compare(left=left, ops=ops, comparators=others) if all(type(op) in _COMPARISONS for op in ops):
                sides = [self.number(side) for side in (left, *others)]
                links = [
                    Column(_COMPARISONS[type(op)](first.values, second.values), first.failed | second.failed)
                    for op, first, second in zip(ops, sides, sides[1:], strict=False)
                ]
                return _short_circuit(links, stop_at=False)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return _choose(self.truth(test), self.number(body), self.number(orelse))
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, _, *_] as arguments):
                beats = np.less if name == "min" else np.greater
                return reduce(
                    lambda a, b: _choose(Column(beats(b.values, a.values), a.failed | b.failed), b, a),
                    map(self.number, arguments),
                )
            case ast.Call(func=ast.Name(id="cdiv" | "round_up" as name), args=[dividend, divisor]):
                step = self.number(divisor)
                steps = _negated(_calculate(ast.FloorDiv, _negated(self.number(dividend)), step))
                return steps if name == "cdiv" else _calculate(ast.Mult, steps, step)
        raise _NotForNumpy

    def _one_by_one(self, node: ast.expr, convert: Callable[[Any], Any]) -> Column:
        expression = _as_expression(node)
        names = sorted(self.scope.tunables_in(expression))
        if names:
            rows = np.stack([self.choices[name] for name in names], axis=1)
            _, first, inverse = np.unique(row_keys(rows), return_index=True, return_inverse=True)
            distinct = rows[first].tolist()
        else:
            distinct, inverse = [[]], np.zeros(1, int)
        results = {}
        for position, row in enumerate(distinct):
            chosen = {name: self.scope.tunables[name][choice] for name, choice in zip(names, row, strict=True)}
            try:
                results[position] = convert(self.scope.evaluate(expression, chosen))
            except ExpressionError:
                continue
        found = _numbers(list(results.values()))
        values, failed = np.zeros(len(distinct), found.dtype), np.ones(len(distinct), bool)
        values[list(results)], failed[list(results)] = found, False
        return Column(values[inverse], failed[inverse] if failed.any() else np.False_)


def row_keys(rows: Array) -> Array:
    """One value for each row, equal where the rows are, that numpy can sort and search."""
    padded = np.zeros((len(rows), rows.shape[1] + 1), ">u2")  # big-endian, so that they sort as the rows do
    padded[:, :-1] = rows
    return padded.view(f"S{padded.shape[1] * 2}").ravel()


def _as_expression(node: ast.expr) -> Expression:
    quoted = copy.deepcopy(node)
    functions = {id(call.func) for call in ast.walk(quoted) if isinstance(call, ast.Call)}
    for part in ast.walk(quoted):
        if isinstance(part, ast.Name) and id(part) not in functions:
            part.id = f"`{part.id}`"
    return parse_expression(ast.unparse(quoted))


def _numbers(values: Sequence[Any]) -> Array:
    kinds = set(map(type, values))
    if kinds <= {bool}:
        return np.array(values, bool)
    if kinds <= {bool, int} and max(map(abs, values)) <= _LARGEST_EXACT:
        return np.array(values, np.int64)
    if kinds == {float} and np.isfinite(values).all():
        return np.array(values, np.float64)
    raise _NotForNumpy


def _widened(values: Array) -> Array:
    return values.astype(np.int64) if values.dtype == bool else values


def _largest(values: Array) -> Any:
    return max(values.max(initial=0).item(), -values.min(initial=0).item())


def _negated(column: Column) -> Column:
    return Column(-_widened(column.values), column.failed)


def _calculate(op: type, left: Column, right: Column) -> Column:
    first, second, failed = _widened(left.values), _widened(right.values), left.failed | right.failed
    if op in _DIVISIONS:
        if not second.all():
            failed, second = failed | (second == 0), np.where(second == 0, 1, second)
    elif first.dtype == second.dtype == np.int64:
        sizes = _largest(first), _largest(second)
        if (sizes[0] * sizes[1] if op is ast.Mult else sum(sizes)) > _LARGEST_EXACT:
            raise _NotForNumpy
    result = _ARITHMETIC[op](first, second)
    if result.dtype == np.float64 and not np.isfinite(result).all():
        raise _NotForNumpy
    return Column(result, failed)


def _choose(condition: Column, yes: Column, no: Column) -> Column:
    if (yes.values.dtype == np.float64) != (no.values.dtype == np.float64):
        raise _NotForNumpy  # an integer would turn into a float, and round where Python's does not
    failed = condition.failed
    if yes.failed.any() or no.failed.any():
        failed = failed | np.where(condition.values, yes.failed, no.failed)
    return Column(np.where(condition.values, yes.values, no.values), failed)


def _short_circuit(operands: list[Column], *, stop_at: bool) -> Column:
    return reduce(
        lambda first, rest: _choose(Column(first.values.astype(bool) == stop_at, first.failed), first, rest), operands
    )
