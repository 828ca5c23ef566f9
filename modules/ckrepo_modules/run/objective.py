"""The objective that flags name for a program."""

from collections.abc import Iterable

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.common.limits import parse_objective
from ckrepo_modules.common.metrics import BUILT_IN, Metrics, Objective, ObjectiveFlags
from ckrepo_modules.engine.observer import observed_metrics
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.program.runner import has_setup, runners_metrics

_RATE_KEYS = {"gflops": "flops", "gbps": "bytes"}


def program_objective(program: Program, flags: ObjectiveFlags, observed: Metrics, stored: list[Objective]) -> Objective:
    """`stored` are those of earlier choices, the latest last."""
    expression = flags.objective or (stored[-1] if stored else Objective()).expression
    if expression not in (one.expression for one in stored):
        _check_names(program, expression, [*program.settable, *observed])
    return flags.objective_for(expression, {**observed, **program.metrics}, program.settable, stored)


def _check_names(program: Program, expression: str, known: Iterable[str]) -> None:
    """Refuse what no point can have, as far as that is known before measuring."""
    if (reported := runners_metrics(program)) is None:
        return
    lacking = {
        rate: f"; add the key {key!r} to program.yaml"
        for rate, key in _RATE_KEYS.items()
        if all(getattr(one, key) is None for one in program.variants.values())
    }
    lacking |= {} if has_setup(program) else {"setup_ms": "; no variant has a 'setup' or generates arrays of its own"}
    names = {*known, *BUILT_IN, "setup_ms", *reported} - lacking.keys()
    for name in sorted(parse_objective(expression).names - names):
        advice = lacking.get(name) or suggest(name, names)
        advice = "; add --observe=energy" if name in observed_metrics(["energy"]) else advice
        raise CkError(f"the objective names {name!r}, which this program does not measure{advice}")
