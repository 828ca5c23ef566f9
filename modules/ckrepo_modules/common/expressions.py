"""The one evaluator for expressions in metadata and flags: Python's meaning, a whitelist, and bounded cost."""

import ast
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from ckrepo.errors import CkError, suggest
from ckrepo_modules.common.operations import BINARY, COMPARISONS, FUNCTIONS, UNARY, Budget

MAX_LENGTH = 10_000
MAX_DEPTH = 100

Names = Mapping[str, Any]
_Step = Callable[[Names, Budget], Any]
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|`([^`]+)`""")


class ExpressionError(CkError):
    """An expression is not allowed, or fails on these values."""


class UnknownNameError(ExpressionError):
    """An expression names something that has no value."""


class Expression:
    """`names` are the values it needs. A name that is no identifier goes in backticks: `Gflops/s`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: set[str] = set()
        try:
            self.tree = _parse(text)
            self._step = self._compile(self.tree, frozenset(), 0)
        except SyntaxError as error:
            raise ExpressionError(f"bad expression {text[:80]!r}: {error.msg}{_advice(text)}") from error
        except (ValueError, RecursionError, MemoryError) as error:
            raise ExpressionError(f"bad expression {text[:80]!r}: {error or 'it is nested too deeply'}") from error

    def __call__(self, names: Names) -> Any:
        try:
            return self._step(names, Budget())
        except (ArithmeticError, TypeError, ValueError, LookupError, RecursionError) as error:
            raise ExpressionError(f"cannot evaluate {self.text[:80]!r}: {error}") from error

    def _look_up(self, name: str, names: Names) -> Any:
        try:
            return names[name]
        except KeyError:
            raise UnknownNameError(f"unknown name {name!r} in {self.text[:80]!r}{suggest(name, names)}") from None

    def _compile(self, node: ast.expr, bound: frozenset[str], depth: int) -> _Step:
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")

        def part(child: ast.expr) -> _Step:
            return self._compile(child, bound, depth + 1)

        match node:
            case ast.Constant(value=int() | float() | str() | None as value):
                return lambda names, budget: value
            case ast.Name(id=name):
                self.names |= {name} - bound
                return lambda names, budget: self._look_up(name, names)
            case ast.Attribute(value=owner, attr=key):
                fields = part(owner)
                return lambda names, budget: self._look_up(key, _as_mapping(fields(names, budget), key))
            case ast.Subscript(value=owner, slice=index):
                whole, position = part(owner), part(index)
                return lambda names, budget: whole(names, budget)[position(names, budget)]
            case ast.UnaryOp(op=op, operand=operand):
                unary, only = UNARY[type(op)], part(operand)
                return lambda names, budget: unary(only(names, budget))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in BINARY:
                binary, first, second = BINARY[type(op)], part(left), part(right)
                return lambda names, budget: binary(budget, first(names, budget), second(names, budget))
            case ast.BoolOp(op=op, values=values):
                return _short_circuit([part(value) for value in values], stop_at=isinstance(op, ast.Or))
            case ast.Compare(left=left, ops=ops, comparators=others):
                return _chain(part(left), [(type(op), part(other)) for op, other in zip(ops, others, strict=True)])
            case ast.IfExp(test=test, body=body, orelse=orelse):
                condition, yes, no = part(test), part(body), part(orelse)
                return lambda names, budget: (yes if condition(names, budget) else no)(names, budget)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                steps, container = [part(item) for item in items], list if isinstance(node, ast.List) else tuple
                return lambda names, budget: budget.spend_on(container([step(names, budget) for step in steps]))
            case ast.Dict(keys=keys, values=values) if all(keys):
                pairs = [(part(key), part(value)) for key, value in zip(keys, values, strict=True) if key]
                return lambda names, budget: budget.spend_on({k(names, budget): v(names, budget) for k, v in pairs})
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                if name not in FUNCTIONS:
                    raise ValueError(f"no function {name!r}{suggest(name, FUNCTIONS)}")
                function, steps = FUNCTIONS[name], [part(argument) for argument in args]
                return lambda names, budget: function(budget, *[step(names, budget) for step in steps])
            case ast.ListComp(elt=item, generators=loops) | ast.GeneratorExp(elt=item, generators=loops):
                return self._comprehension(item, loops, bound, depth + len(loops))
        raise ValueError(f"{ast.unparse(node)[:60]!r} is not allowed")

    def _comprehension(
        self, item: ast.expr, loops: list[ast.comprehension], bound: frozenset[str], depth: int
    ) -> _Step:
        levels = []
        for loop in loops:
            if not isinstance(loop.target, ast.Name) or loop.is_async:
                raise ValueError("a comprehension takes one plain name after each 'for'")
            values = self._compile(loop.iter, bound, depth)
            bound |= {loop.target.id}
            levels.append((loop.target.id, values, [self._compile(test, bound, depth) for test in loop.ifs]))
        element = self._compile(item, bound, depth)
        cost = sum(1 for root in (item, *loops) for node in ast.walk(root) if isinstance(node, ast.expr))

        def walk(level: int, names: ChainMap[str, Any], budget: Budget) -> Iterator[Any]:
            name, values, tests = levels[level]
            for value in values(names, budget):
                names[name] = value
                budget.spend(cost)
                if all(test(names, budget) for test in tests):
                    yield from walk(level + 1, names, budget) if level + 1 < len(levels) else [element(names, budget)]

        return lambda names, budget: budget.spend_on(list(walk(0, ChainMap({}, names), budget)))  # type: ignore[arg-type]


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Expression:
    return Expression(text)


def evaluate(expression: str | float, names: Names) -> Any:
    """The expression's value. YAML hands over a plain number as a number, and it stands for itself."""
    return parse_expression(expression)(names) if isinstance(expression, str) else expression


def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH:,} characters")
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        quoted[name := f"_quoted_{len(quoted)}_"] = match[2]
        return name

    tree = ast.parse(_QUOTED.sub(stand_in, text).replace("\n", " ").strip(), mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return tree


def _advice(text: str) -> str:
    if text.count("(") != text.count(")"):
        return "; inside a YAML [list] or {mapping}, put quotes around an expression that has a comma"
    if re.search(r"&&|\|\|", text):
        return "; write 'and' and 'or', as in Python"
    return "; compare with ==" if re.search(r"[^=!<>]=[^=]", text) else ""


def _as_mapping(owner: Any, key: str) -> Names:
    if not isinstance(owner, Mapping):
        raise TypeError(f"a {type(owner).__name__} has no field {key!r}")
    return owner


def _short_circuit(steps: list[_Step], *, stop_at: bool) -> _Step:
    def step(names: Names, budget: Budget) -> Any:
        for operand in steps[:-1]:
            if bool(value := operand(names, budget)) is stop_at:
                return value
        return steps[-1](names, budget)

    return step


def _chain(first: _Step, links: list[tuple[type[ast.cmpop], _Step]]) -> _Step:
    def step(names: Names, budget: Budget) -> bool:
        left = first(names, budget)
        for op, operand in links:
            right = budget.spend_on(operand(names, budget))
            if not COMPARISONS[op](left, right):
                return False
            left = right
        return True

    return step
