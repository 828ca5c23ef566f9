"""Turns an expression into C with Python's meaning. Numbers are doubles, so whole ones are exact up to 2^53."""

import ast
from collections.abc import Mapping
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from ckrepo import CkError
from ckrepo_modules.common.expressions import parse_expression

_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
_BITS = {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_FOLDS = {"sum": (" + ", "0.0"), "any": (" || ", "0"), "all": (" && ", "1")}
_OPERATIONS = {ast.Div: "div", ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow"}

# Name -> its parameters, its value, and the helpers that it calls. One that would raise in Python clears *ok.
_PAIR = "double a, double b, int *ok"
HELPERS = {
    "int": ("double a", "a > -9e18 && a < 9e18 ? (double)(long long)a : a", ()),
    "floor": ("double a", "@int(a) > a ? @int(a) - 1 : @int(a)", ("int",)),
    "ceil": ("double a", "-@floor(-a)", ("floor",)),
    "abs": ("double a", "a < 0 ? -a : a", ()),
    "bits": ("double a", "a > -9e18 && a < 9e18 ? a : 0", ()),
    "min": ("double a, double b", "b < a ? b : a", ()),
    "max": ("double a, double b", "b > a ? b : a", ()),
    "div": (_PAIR, "b != 0 ? a / b : (*ok = 0)", ()),
    "floordiv": (_PAIR, "@floor(@div(a, b, ok))", ("floor", "div")),
    "mod": (_PAIR, "a - b * @floordiv(a, b, ok)", ("floordiv",)),
    "cdiv": (_PAIR, "-@floordiv(-a, b, ok)", ("floordiv",)),
    "round_up": (_PAIR, "b * @cdiv(a, b, ok)", ("cdiv",)),
    "pow": (
        _PAIR,
        "b < 0 ? @div(1, @pow(a, -b, ok), ok) : b < 1 ? 1 : (@mod(b, 2, ok) ? a : 1) * @pow(a * a, @int(b / 2), ok)",
        ("mod",),
    ),
    "sqrt": ("double a, int *ok", "a >= 0 ? sqrt(a) : (*ok = 0)", ()),
    "log2": ("double a, int *ok", "a > 0 ? log2(a) : (*ok = 0)", ()),
    "log10": ("double a, int *ok", "a > 0 ? log10(a) : (*ok = 0)", ()),
    "same": ("const char *a, const char *b", "*a == *b && (!*a || @same(a + 1, b + 1))", ()),
}
NEED_LIBM = {"sqrt", "log2", "log10"}


class Code(NamedTuple):
    text: str
    is_text: bool = False
    when: str = ""  # for an item of a list: the condition on which it is there

    def or_else(self, other: str) -> str:
        return f"({self.when} ? {self.text} : {other})" if self.when else self.text


class _Unsupported(Exception):
    pass


def quoted(text: str) -> str:
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(plain)}"'


class Translator:
    """`names` gives the C for each size. The code needs an `int ok` in scope, and the helpers in `used`."""

    def __init__(self, prefix: str, names: Mapping[str, Code]) -> None:
        self._prefix, self._names = prefix, dict(names)
        self.used: dict[str, None] = {}  # each after those that it calls

    def number(self, expression: str) -> str:
        try:
            return self._number(parse_expression(expression).tree)
        except _Unsupported as error:
            raise CkError(f"{error} in {expression[:80]!r} cannot be written in C; --format=python can") from None

    def condition(self, expression: str) -> str:
        code = self.number(expression)
        return f"(ok = 1, {code} && ok)" if "&ok" in code else code

    def definitions(self) -> list[str]:
        return [
            f"static inline double @{name}({HELPERS[name][0]}) {{ return {HELPERS[name][1]}; }}".replace(
                "@", self._prefix
            )
            for name in self.used
        ]

    def call(self, name: str, *arguments: str) -> str:
        for other in HELPERS[name][2]:
            self.call(other)
        self.used[name] = None
        return f"{self._prefix}{name}({', '.join([*arguments, *['&ok'] * ('ok' in HELPERS[name][0])])})"

    def _number(self, node: ast.expr) -> str:
        if (code := self._code(node)).is_text:
            raise _Unsupported(f"the text {ast.unparse(node)[:40]}")
        return code.text

    def _code(self, node: ast.expr) -> Code:
        match node:
            case ast.Constant(value=str() as text):
                return Code(quoted(text), is_text=True)
            case ast.Name(id=name):
                return self._names[name]
            case ast.IfExp(test=test, body=body, orelse=orelse):
                yes, no = self._code(body), self._code(orelse)
                if yes.is_text == no.is_text:
                    return Code(f"({self._number(test)} ? {yes.text} : {no.text})", yes.is_text)
        return Code(self._arithmetic(node))

    def _arithmetic(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                return repr(float(value))
            case ast.UnaryOp(op=op, operand=operand):
                only = self._number(operand)
                return {ast.Not: f"(!{only})", ast.USub: f"(-{only})", ast.UAdd: only}.get(type(op), f"(-1 - {only})")
            case ast.BinOp(left=left, op=op, right=right):
                return self._binary(type(op), self._number(left), self._number(right), right)
            case ast.BoolOp(op=op, values=values) if all(map(_is_test, values)):
                return f"({(' || ' if isinstance(op, ast.Or) else ' && ').join(map(self._number, values))})"
            case ast.BoolOp(op=op, values=values):  # its value is one of its operands
                form = "({0} != 0 ? {0} : {1})" if isinstance(op, ast.Or) else "({0} != 0 ? {1} : 0.0)"
                return reduce(lambda rest, first: form.format(first, rest), map(self._number, reversed(values)))
            case ast.Compare(left=left, ops=ops, comparators=others):
                links = zip(ops, pairwise([left, *others]), strict=True)
                return f"({' && '.join(self._compare(type(op), *sides) for op, sides in links)})"
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return self._function(name, arguments)
        raise _Unsupported(repr(ast.unparse(node)[:40]))

    def _binary(self, op: type[ast.operator], left: str, right: str, exponent: ast.expr) -> str:
        if op in _SIGNS:
            return f"({left} {_SIGNS[op]} {right})"
        if op in _BITS:
            return f"(double)((long long){self.call('bits', left)} {_BITS[op]} (long long){self.call('bits', right)})"
        if op in (ast.LShift, ast.RShift):
            power = self.call("pow", "2.0", right)
            return f"({left} * {power})" if op is ast.LShift else self.call("floordiv", left, power)
        parts = list(ast.walk(exponent))
        if op is ast.Pow and any(
            isinstance(one, ast.Div) or isinstance(getattr(one, "value", 0), float) for one in parts
        ):
            raise _Unsupported("a power that is no whole number")
        return self.call(_OPERATIONS[op], left, right)

    def _compare(self, op: type, left: ast.expr, right: ast.expr) -> str:
        if op in (ast.In, ast.NotIn):
            tests = [
                item._replace(text=self._equal(self._code(left), item)).or_else("0") for item in self._items(right)
            ]
            return f"{'!' * (op is ast.NotIn)}({' || '.join(tests) or '0'})"
        if op in (ast.Eq, ast.NotEq):
            return f"{'!' * (op is ast.NotEq)}({self._equal(self._code(left), self._code(right))})"
        if op not in _COMPARISONS:
            raise _Unsupported("'is'")
        return f"{self._number(left)} {_COMPARISONS[op]} {self._number(right)}"

    def _equal(self, left: Code, right: Code) -> str:
        if left.is_text != right.is_text:
            return "0"
        return f"{self.call('same', left.text, right.text)} != 0" if left.is_text else f"{left.text} == {right.text}"

    def _function(self, name: str, arguments: list[ast.expr]) -> str:
        if name in ("min", "max", "len", *_FOLDS):
            items = self._items(arguments[0]) if len(arguments) == 1 else list(map(self._code, arguments))
            items = [Code("1.0", when=item.when) for item in items] if name == "len" else items
            certain = [item.text for item in items if not item.when]
            if name in ("min", "max") and certain and not any(item.is_text for item in items):
                return reduce(lambda a, b: self.call(name, a, b), (item.or_else(certain[0]) for item in items))
            if name not in ("min", "max") and not any(item.is_text for item in items):
                sign, neutral = _FOLDS.get(name, _FOLDS["sum"])
                return f"({sign.join([neutral, *(item.or_else(neutral) for item in items)])})"
        elif name == "pow" and len(arguments) == 2:
            return self._arithmetic(ast.BinOp(arguments[0], ast.Pow(), arguments[1]))
        elif name in ("float", "bool") and len(arguments) == 1:
            return self._number(arguments[0]) if name == "float" else f"({self._number(arguments[0])} != 0)"
        elif name in HELPERS and len(arguments) == HELPERS[name][0].count("double"):
            return self.call(name, *map(self._number, arguments))
        raise _Unsupported(f"{name}()")

    def _items(self, node: ast.expr) -> list[Code]:
        """All that a list can hold, which must not depend on the sizes."""
        match node:
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return list(map(self._code, items))
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return [*self._items(left), *self._items(right)]
            case ast.ListComp(elt=item, generators=[loop]) | ast.GeneratorExp(elt=item, generators=[loop]):
                outer, found = self._names, []
                for value in self._items(loop.iter):
                    self._names = outer | {ast.unparse(loop.target): value._replace(when="")}
                    when = " && ".join(filter(None, [value.when, *map(self._number, loop.ifs)]))
                    found.append(self._code(item)._replace(when=when))
                self._names = outer
                return found
        raise _Unsupported(f"the list {ast.unparse(node)[:40]!r}")


def _is_test(node: ast.expr) -> bool:
    if isinstance(node, ast.BoolOp):
        return all(map(_is_test, node.values))
    return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not))
