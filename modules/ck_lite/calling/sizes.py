"""Works out a program's parameters from the shapes and types of the caller's arrays."""

import bisect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ckrepo import CkError
from ckrepo_modules.common.expressions import evaluate, parse_expression
from ckrepo_modules.program.description.model import Names, Program
from ckrepo_modules.program.description.schema import DTYPES, Formula

Layouts = Mapping[str, tuple[tuple[int, ...], str]]  # an array's shape, and numpy's name for its type


def infer_params(program: Program, given: Mapping[str, Any], layouts: Layouts) -> dict[str, Any]:
    """`given`, and each parameter that some side or type settles. Whether all the others agree is checked later."""
    params, sides = dict(given), list[tuple[Any, int]]()
    for name, (shape, dtype) in layouts.items():
        array = program.arrays[name]
        if array.shape is not None and len(array.shape) != len(shape):
            declared = ", ".join(map(str, array.shape))
            raise CkError(f"{name} must have the shape [{declared}], but it has {list(shape)}")
        sides += zip(array.shape or (), shape, strict=False)
        if array.dtype in program.params:
            listed = program.params[array.dtype].choices or ()
            params.setdefault(array.dtype, next((one for one in listed if DTYPES.get(str(one)) == dtype), dtype))
    for side, length in sides:
        if side in program.params:
            params.setdefault(side, length)
    for _ in sides:  # one side may settle what another needs
        for side, length in sides:
            if len(unknown := _params_in(program, side) - params.keys()) == 1:
                params |= _solve(program, side, length, unknown.pop(), params)
    return params


def _derived(program: Program) -> dict[str, Formula]:
    return next(iter(program.variants.values())).derived


def _params_in(program: Program, formula: Formula) -> set[str]:
    names, derived = parse_expression(str(formula)).names, _derived(program)
    inner = (_params_in(program, derived[name]) for name in names if name in derived)
    return (program.params.keys() & names).union(*inner)


def _solve(program: Program, side: Formula, length: int, name: str, params: Mapping[str, Any]) -> dict[str, int]:
    """For a side that grows with a whole parameter, such as n * n, the one value that gives this length."""

    def length_at(value: int) -> Any:
        return evaluate(side, Names({**params, name: value}, _derived(program)))

    with suppress(CkError):  # it names a tunable or the device
        most = next((2**bits for bits in range(63) if length_at(2**bits) > length), 0)
        value = bisect.bisect_left(range(most), length, key=length_at)
        if length_at(value) == length < length_at(value + 1):
            return {name: value}
    return {}
