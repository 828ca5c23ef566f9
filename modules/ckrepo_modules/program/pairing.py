"""Gives each job of `run --against` the job of the other program that it is compared with."""

from dataclasses import replace

from ckrepo import CkError
from ckrepo_modules.program.description.model import Job, Program, default_job
from ckrepo_modules.program.description.values import check_parameter
from ckrepo_modules.program.limits import skip_reason
from ckrepo_modules.program.opening import ProgramFlags
from ckrepo_modules.program.sweep import Case, Sweep, with_defaults
from ckrepo_modules.program.tuned import TunedConfigurations


def pair_up(jobs: list[Job], opponent: Program, sweep: Sweep, ours: TunedConfigurations) -> list[list[Job]]:
    """The new and the old job of each case. `ours.origins` is left with the tuned jobs of both sides."""
    theirs = TunedConfigurations(opponent, ours.device, ours.objective, ignored=ours.ignored)
    pairs = []
    for new in jobs:
        old = _counterpart(new, opponent, sweep)
        if not sweep.swept & new.tuning.keys():
            old = theirs.choose([old]) or old
        if new.variant.name == old.variant.name and (new in ours.origins) != (old in theirs.origins):
            new, old = _alike(new, old) if new in ours.origins else _alike(old, new)[::-1]
        pairs.append([new, old])
    origins = ours.origins | theirs.origins
    ours.origins = {job: origins[job] for pair in pairs for job in pair if job in origins}
    return pairs


def _alike(tuned: Job, untuned: Job) -> tuple[Job, Job]:
    """A side that was never tuned, as a fresh edit is, takes the other's configuration.

    Both take their defaults if it cannot, or if those differ, since then they are what the edit changed.
    """
    usual = default_job(tuned.program, tuned.variant, tuned.problem, tuned.device)
    shared = {name: value for name, value in tuned.tuning.items() if name in untuned.tuning}
    if all(
        usual.tuning[name] == untuned.tuning[name] and value in untuned.variant.tune[name]
        for name, value in shared.items()
    ):
        borrowed = default_job(untuned.program, untuned.variant, untuned.problem, untuned.device, shared)
        if not skip_reason(borrowed):
            return tuned, borrowed
    return usual, untuned


def _counterpart(job: Job, opponent: Program, sweep: Sweep) -> Job:
    """The same problem and hand-set tunables, in the variant of the same name, or else the opponent's default one."""
    if job.program.params and not job.program.params.keys() & opponent.params.keys():
        raise CkError(
            f"{opponent.name} has none of the parameters of {job.program.name}, so they solve different problems"
        )
    for name in job.problem.params.keys() & opponent.params.keys():
        try:
            check_parameter(name, job.problem.params[name], opponent.params[name])
        except CkError as error:
            raise CkError(f"{opponent.name} cannot solve the same problem: {error}") from error
    others = [variant for variant in opponent.variants.values() if not variant.baseline]
    by_name = job.variant.name in opponent.variants or (sweep.variant_names and len(others) > 1)
    problem = replace(job.problem, params=with_defaults(opponent.params, job.problem.params) | job.problem.params)
    theirs = Sweep(opponent, ProgramFlags(variant=[job.variant.name] if by_name else None), {})
    old = theirs.jobs(Case(problem, {}), job.device, lambda _: None)[0]
    given = {name: value for name, value in job.tuning.items() if name in sweep.swept}
    return default_job(opponent, old.variant, old.problem, job.device, given)
