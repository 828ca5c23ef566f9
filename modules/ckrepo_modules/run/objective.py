"""The objective that flags name for a program."""

from collections.abc import Iterable

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.common.expressions import parse_expression
from ckrepo_modules.common.metrics import BUILT_IN, Metrics, Objective, ObjectiveFlags
from ckrepo_modules.engine.observer import observed_metrics
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.program.runner import find_runner, has_setup

_RATE_KEYS = {"gflops": "flops", "gbps": "bytes"}


def program_objective(program: Program, flags: ObjectiveFlags, observed: Metrics, stored: list[Objective]) -> Objective:
    """`stored` are those of earlier choices, the latest last."""
    expression = flags.objective or (stored[-1] if stored else Objective()).expression
    parameters = {*program.params, *(name for variant in program.variants.values() for name in variant.tune)}
    if expression not in (one.expression for one in stored):
        _check_names(program, expression, [*parameters, *observed])
    return flags.objective_for(expression, {**observed, **program.metrics}, parameters, stored)


def _check_names(program: Program, expression: str, known: Iterable[str]) -> None:
    """Refuse what no point can have, as far as that is known before measuring."""
    variants = program.variants.values()
    reported = [find_runner(variant.runner).metrics for variant in variants]
    if None in reported:
        return
    lacking = {
        rate: f"; add the key {key!r} to program.yaml"
        for rate, key in _RATE_KEYS.items()
        if all(getattr(one, key) is None for one in variants)
    }
    lacking |= {} if has_setup(program) else {"setup_ms": "; no variant has a 'setup' or generates arrays of its own"}
    names = {*known, *BUILT_IN, "setup_ms", *(name for own in reported for name in own or ())} - lacking.keys()
    for name in sorted(parse_expression(expression).names - names):
        advice = lacking.get(name) or suggest(name, names)
        advice = "; add --observe=energy" if name in observed_metrics(["energy"]) else advice
        raise CkError(f"the objective names {name!r}, which this program does not measure{advice}")
