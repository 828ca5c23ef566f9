"""A job's arguments as Triton's compiler sees them. Jobs in which they look the same share a binary."""

from typing import Any, NamedTuple

from ckrepo.words import plain
from ckrepo_modules.program.runner import Job
from ckrepo_modules.runners.triton.settings import OPTIONS, Settings

# Triton's name for each type -> numpy's.
TYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64", "u1": "bool"}
TYPES |= {f"{sign[0]}{bits}": f"{sign}{bits}" for sign in ("int", "uint") for bits in (8, 16, 32, 64)}


class Pointer(NamedTuple):
    dtype: str
    shape: tuple[int, ...] | None  # only where a heuristic may read it, since it keeps sizes from sharing a binary


def values_of(job: Job) -> dict[str, Any]:
    """A parameter that `args` leaves out takes what the program has under its name. If nothing, it is missing here."""
    own: Settings = job.variant.settings
    values: dict[str, Any] = {}
    for name, formula in own.arguments.items():
        if isinstance(formula, str) and formula in job.variant.arrays:
            values[name] = Pointer(job.dtype(formula) or "", job.shape(formula) if name in own.constexprs else None)
        elif formula is None or str(formula).startswith("tl."):
            values[name] = formula
        elif formula != name or name in job.names:
            values[name] = plain(job.value(formula))
    return values


def options_of(job: Job) -> dict[str, Any]:
    return {name: plain(job.names[name]) for name in OPTIONS if name in job.names}


class Kind(NamedTuple):
    """All that Triton's own launcher tells the compiler of a number."""

    type: str
    is_one: bool = False
    is_aligned: bool = False


def kind_of(value: Any) -> Kind | None:
    if isinstance(value, bool | float):
        return Kind("u1" if isinstance(value, bool) else "fp32")
    if not isinstance(value, int):
        return None
    return Kind("i32" if -(2**31) <= value < 2**31 else "i64" if value < 2**63 else "u64", value == 1, value % 16 == 0)


def specialisation_of(job: Job) -> dict[str, str]:
    constexprs = job.variant.settings.constexprs
    return {name: repr((name not in constexprs and kind_of(value)) or value) for name, value in values_of(job).items()}
