"""A Triton variant's keys, matched to the parameters of its function without running it."""

import ast
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ckrepo.errors import suggest
from ckrepo_modules.program.description.reader import Function
from ckrepo_modules.program.description.schema import Array, Formula, as_list
from ckrepo_modules.program.runner import Reader, Section
from ckrepo_modules.runners.kernels.arguments import NULLS

OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion")  # names that go to the compiler
_PLAIN_DECORATOR = re.compile(r"(triton\.)?(jit|autotune)\b")


class TritonKeys(Section):
    function: str
    grid: list[Formula] | Formula
    args: dict[str, Any] | list[Any] = {}


class Settings(NamedTuple):
    function: Function
    grid: list[Formula]
    arguments: dict[str, Formula | None]  # for each parameter that is given: an array, an expression, or None
    constexprs: frozenset[str]


def read_settings(keys: TritonKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
    function = reader.function(keys.function, "function")
    definition = _definition(function, reader)
    parameters = [*definition.args.posonlyargs, *definition.args.args, *definition.args.kwonlyargs]
    names = [parameter.arg for parameter in parameters]
    if isinstance(keys.args, list) and len(keys.args) > len(names):
        raise reader.error("args", f"{function.name} takes {len(names)} arguments, not {len(keys.args)}")
    given = dict(zip(names, keys.args, strict=False)) if isinstance(keys.args, list) else keys.args
    given = {name: None if str(formula) in NULLS else formula for name, formula in given.items()}
    for name, formula in given.items():
        if name not in names:
            raise reader.error("args", f"{function.name} has no parameter {name!r}{suggest(name, names)}")
        if not (isinstance(formula, str) and (formula in arrays or formula.startswith("tl."))):
            reader.expression(formula, f"args.{name}")
    if not 1 <= len(grid := as_list(keys.grid)) <= 3:
        raise reader.error("grid", "list one to three sizes")
    reader.expressions(grid, "grid", arrays)
    # A heuristic may turn any value into a constexpr.
    may_have_heuristic = any(not _PLAIN_DECORATOR.match(ast.unparse(one)) for one in definition.decorator_list)
    constexprs = (
        one.arg for one in parameters if may_have_heuristic or "constexpr" in ast.unparse(one).partition(":")[2]
    )
    return Settings(function, grid, {name: given.get(name, name) for name in names}, frozenset(constexprs))


def _definition(function: Function, reader: Reader) -> ast.FunctionDef:
    try:
        nodes = ast.parse(reader.files[function.file].read_bytes()).body
    except (SyntaxError, ValueError) as error:
        raise reader.error("function", f"{function.file} is not Python source: {error}") from error
    defined = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
    if function.name not in defined:
        problem = f"{function.file} defines no function {function.name!r}{suggest(function.name, defined)}"
        raise reader.error("function", problem)
    return defined[function.name]
