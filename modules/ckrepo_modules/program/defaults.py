"""The configuration that a variant takes where none was tuned."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from ckrepo import CkError
from ckrepo_modules.common.expressions import ExpressionError, UnknownNameError
from ckrepo_modules.device.description import Device
from ckrepo_modules.program.description.model import Job, Problem, Program, Variant
from ckrepo_modules.program.description.schema import Scalar
from ckrepo_modules.program.limits import skip_reason, suits

_MOST_TRIED = 20_000  # parts of configurations, in the search for a valid one


def default_job(
    program: Program, variant: Variant, problem: Problem, device: Device, given: Mapping[str, Scalar] | None = None
) -> Job:
    """The job with the `given` tunables, and the variant's defaults for the others.

    Where the defaults themselves break a constraint, the first valid configuration takes their place.
    """
    job = listed_default(Job(program, variant, problem, {}, device), given or {})
    with suppress(ExpressionError):  # whoever runs the job reports it
        if job.broken_constraint is not None and listed_default(job, {}).broken_constraint is not None:
            tried = islice(_completions(replace(job, tuning=dict(given or {})), job.tuning), _MOST_TRIED)
            if valid := next(filter(None, tried), None):
                return replace(job, tuning={name: valid.tuning[name] for name in variant.tune})
    return job


def listed_default(job: Job, given: Mapping[str, Scalar]) -> Job:
    variant = job.variant
    tuning = {name: given.get(name, values[0]) for name, values in variant.tune.items()}
    for name, formula in variant.defaults.items():
        if name not in given:
            value = formula if formula in variant.tune[name] else replace(job, tuning=tuning).value(formula)
            same = [one for one in variant.tune[name] if value in (one, variant.meaning(name, one))]
            if not same:
                raise CkError(f"variants.{variant.name}.defaults.{name} gives {value!r}, which 'tune' does not list")
            tuning[name] = same[0]
    return replace(job, tuning=tuning)


def _completions(partial: Job, preferred: Mapping[str, Scalar]) -> Iterator[Job | None]:
    """The valid ways to set the missing tunables, in the listed order, and None for each dead end."""
    missing = [name for name in partial.variant.tune if name not in partial.tuning]
    for rule in partial.variant.constraints:
        with suppress(ExpressionError if missing else UnknownNameError):  # it cannot be told yet
            if not partial.value(rule):
                yield None
                return
    if not missing:
        yield partial
        return
    for value in dict.fromkeys([preferred[missing[0]], *partial.variant.tune[missing[0]]]):
        yield from _completions(replace(partial, tuning=partial.tuning | {missing[0]: value}), preferred)


def usual_job(program: Program, problem: Problem, device: Device) -> Job | None:
    """The default of the first variant that suits the problem and the device."""
    jobs = (default_job(program, variant, problem, device) for variant in program.variants.values())
    return next((job for job in jobs if suits(job) and not skip_reason(job)), None)
