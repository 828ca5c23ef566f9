"""Says where a configuration is valid, as an expression of the sizes alone, which needs no program or device."""

import ast
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from ckrepo import CkError
from ckrepo.words import plain
from ckrepo_modules.common.expressions import ExpressionError, parse_expression
from ckrepo_modules.common.operations import FUNCTIONS
from ckrepo_modules.common.privacy import recorded_params, recorded_value
from ckrepo_modules.experiment.rules import ALWAYS, Sizes
from ckrepo_modules.experiment.storage.records import Option, Reach
from ckrepo_modules.program.defaults import default_job, listed_default
from ckrepo_modules.program.description.model import Job, Problem, Program
from ckrepo_modules.program.description.schema import Formula
from ckrepo_modules.program.limits import can_ever_run, suits

_NEVER = "False"
_FACT = "dataset_"


def sizes_of(problem: Problem) -> dict[str, Any]:
    """What a rule reads."""
    facts = {_FACT + name: value for name, value in problem.facts.items() if type(value) in (int, float)}
    return facts | recorded_params(problem.params)


def declared_sizes(program: Program, example: Sizes) -> dict[str, dict[str, Any]]:
    """For each size, in order, a value that shows its type and is its default unless it is `like` an expression."""
    declared: dict[str, dict[str, Any]] = {}
    for name, parameter in program.params.items():
        default = recorded_value(plain(parameter.default))
        declared[name] = {"default": example[name], "like": parameter.like} if parameter.like else {"default": default}
    return declared | {name: {"default": value} for name, value in example.items() if name not in declared}


def guard_of(job: Job, free: Collection[str], *, suited: bool) -> str:
    """The sizes in `free` stay names, and all else is worked out. With `suited`, its variant must suit too."""
    variant = job.variant
    formulas = [*variant.requires, *([variant.suits] if suited else []), *variant.constraints]
    return all_of(specialise(formula, job, free) for formula in formulas)


def reach_of(winner: Job, default: Job, among: str) -> Reach | None:
    """None if `run` would not take the winner, or the conditions are too long to state."""
    if winner.variant.unlisted(winner.tuning):
        return None
    sizes = sizes_of(default.problem)
    with suppress(CkError, RecursionError):
        return {
            "params": declared_sizes(default.program, sizes),
            "guard": guard_of(winner, sizes, suited=winner.variant is not default.variant),
            "default": option_of(default, where_default(default, sizes, among)),
        }
    return None


def where_default(default: Job, free: Collection[str], among: str) -> str:
    """At which sizes this job's configuration runs untuned."""
    conditions = [*_same_default(default, free), guard_of(default, free, suited=not among)]
    for variant in takewhile(lambda one: not among and one is not default.variant, default.program.variants.values()):
        if not variant.baseline and can_ever_run(variant, default.device):
            earlier = default_job(default.program, variant, default.problem, default.device)
            suited = all_of(specialise(formula, earlier, free) for formula in (*variant.requires, variant.suits))
            conditions += [f"not ({suited})"] if not suits(earlier) and suited != _NEVER else []
    return all_of(conditions)


def _same_default(default: Job, free: Collection[str]) -> Iterator[str]:
    """The listed default is the same, and it is as valid as here. Where it is not, another has taken its place."""
    listed = listed_default(default, {})
    for name, formula in default.variant.defaults.items():
        if formula not in default.variant.tune[name]:
            yield specialise(f"({formula}) == {plain(listed.value(formula))!r}", listed, free)
    if listed.tuning != default.tuning:
        yield specialise(f"not ({guard_of(listed, free, suited=False)})", listed, free)


def option_of(job: Job, guard: str) -> Option:
    tunables = recorded_params(job.tuning)
    return {"variant": job.variant.name, "tunables": tunables, "source_hash": job.variant.source_hash, "guard": guard}


def all_of(conditions: Iterable[str]) -> str:
    trees = [ast.parse(one, mode="eval").body for one in dict.fromkeys(conditions) if one != ALWAYS]
    parts = [one for tree in trees for one in (tree.values if _is_and(tree) else [tree])]  # type: ignore[attr-defined]
    if any(isinstance(one, ast.Constant) and not one.value for one in parts):
        return _NEVER
    parts = [one for one in parts if not isinstance(one, ast.Constant)]
    return ast.unparse(ast.BoolOp(ast.And(), parts)) if parts else ALWAYS


def _is_and(tree: ast.expr) -> bool:
    return isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And)


def specialise(formula: Formula, job: Job, free: Collection[str]) -> str:
    return ast.unparse(_Specialiser(job, free).visit(_tree_of(formula)))


def _tree_of(formula: Formula) -> ast.expr:
    """A copy, since parsed expressions are shared."""
    return ast.parse(ast.unparse(parse_expression(str(formula)).tree), mode="eval").body


class _Specialiser(ast.NodeTransformer):
    def __init__(self, job: Job, free: Collection[str]) -> None:
        self._job, self._free = job, free
        self._bound: list[str] = []  # by the comprehensions around the present node

    def visit(self, node: ast.AST) -> Any:
        """Whatever names no size becomes its value."""
        node = super().visit(node)
        if isinstance(node, ast.expr) and not isinstance(node, ast.Constant | ast.Name):
            expression = parse_expression(ast.unparse(node))
            if not (expression.names & {*self._free, *self._bound}):
                with suppress(ExpressionError):  # it then fails wherever it is reached
                    return _literal(expression(self._job.names)) or node
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name, variant = node.id, self._job.variant
        if name in self._bound or (name in FUNCTIONS and name not in self._job.names):
            return node
        if name in self._free:
            for text, word in variant.spellings.get(name, {}).items():  # `OFF` is false, though it is text
                test = ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant(text)])
                node = ast.IfExp(test, ast.Constant(plain(word)), node)  # type: ignore[assignment]
            return node
        if name in variant.derived and name not in self._job.params:
            found: ast.expr = _Specialiser(self._job, self._free).visit(_tree_of(variant.derived[name]))
            return found
        return (name in self._job.names and _literal(self._job.names[name])) or node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id == "dataset" and _FACT + node.attr in self._free:
            return ast.Name(_FACT + node.attr)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return ast.Call(node.func, list(map(self.visit, node.args)), [])

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """A word such as `ON` equals its text too, which its literal would not."""
        if self._is_fixed(node):
            with suppress(ExpressionError):
                return ast.Constant(bool(self._job.value(ast.unparse(node))))
        return self.generic_visit(node)

    def _is_fixed(self, node: ast.expr) -> bool:
        return parse_expression(ast.unparse(node)).names <= self._job.params.keys() - {*self._free, *self._bound}

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        stop_at, operands = isinstance(node.op, ast.Or), []
        for operand in map(self.visit, node.values):
            operands.append(operand)
            if isinstance(operand, ast.Constant) and bool(operand.value) is stop_at:
                break
        operands[:-1] = [one for one in operands[:-1] if not isinstance(one, ast.Constant)]
        return ast.BoolOp(node.op, operands) if len(operands) > 1 else operands[0]

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if isinstance(test := self.visit(node.test), ast.Constant):
            return self.visit(node.body if test.value else node.orelse)
        return ast.IfExp(test, self.visit(node.body), self.visit(node.orelse))

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.AST:
        depth = len(self._bound)
        for loop in node.generators:
            loop.iter = self.visit(loop.iter)
            self._bound.append(ast.unparse(loop.target))
            loop.ifs = list(map(self.visit, loop.ifs))
        node.elt = self.visit(node.elt)
        del self._bound[depth:]
        return node

    visit_GeneratorExp = visit_ListComp


def _literal(value: Any) -> ast.expr | None:
    """None for what is not worth writing out, such as the device's facts."""
    value = plain(value)
    if isinstance(value, list | tuple | range) and len(value) <= 256:
        items = [item for item in map(_literal, value) if item]
        return ast.List(items) if len(items) == len(value) else None
    if isinstance(value, int | float) and value < 0:
        return ast.UnaryOp(ast.USub(), ast.Constant(-value))
    return ast.Constant(value) if isinstance(value, int | float | str | None) else None
