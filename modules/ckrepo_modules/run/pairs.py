"""Chooses the cases of `run --against`: a job of the new program, and the old one's that it is compared with."""

from dataclasses import replace
from itertools import groupby

from ckrepo import CkError
from ckrepo_modules.common.point import Point
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.description.model import Job, Program
from ckrepo_modules.program.description.schema import Scalar
from ckrepo_modules.program.description.values import check_parameter
from ckrepo_modules.program.limits import skip_reason, suits
from ckrepo_modules.run.flags import ProgramFlags
from ckrepo_modules.run.recorded import allowed_values
from ckrepo_modules.run.sweep import Setting, Sweep, with_defaults
from ckrepo_modules.run.tuned import Tuning

Pair = tuple[Job | None, Job | None]  # a variant that only one side has stands alone


def pair_up(jobs: list[Job], sweep: Sweep, ours: Tuning, theirs: Tuning, point: Point | None = None) -> list[Pair]:
    """`ours.origins` is left with the tuned jobs of both sides. A `point` gives the old configuration."""
    pairing = _Pairing(sweep, ours, theirs, point)
    pairs = [pair for _, group in groupby(jobs, lambda job: job.problem.key) for pair in pairing.pairs(list(group))]
    origins = ours.origins | theirs.origins
    ours.origins = {job: origins[job] for pair in pairs for job in pair if job and job in origins}
    ours.notes.clear()
    return pairs


class _Pairing:
    def __init__(self, sweep: Sweep, ours: Tuning, theirs: Tuning, point: Point | None) -> None:
        self.sweep, self.ours, self.theirs, self.point = sweep, ours, theirs, point
        self.new, self.old = ours.program, theirs.program

    def pairs(self, jobs: list[Job]) -> list[Pair]:
        """For the jobs of one problem."""
        first, named = jobs[0], self.sweep.variant_names
        _check_same_problem(first, self.old)
        if self.point:
            return [self._with_point(job, self.point) for job in jobs]
        if "all" in named and self.new.variants.keys() & self.old.variants.keys():
            gone = [job for job in _jobs(self.theirs, first, "all") if job.variant.name not in self.new.variants]
            kept = [self._pair(job) if job.variant.name in self.old.variants else (job, None) for job in jobs]
            return [*kept, *((None, job) for job in gone)]
        if named or self.sweep.swept:
            return [self._pair(job) for job in jobs]
        # What a plain `run` takes on either side, and whatever else the edit touched.
        winner = _jobs(self.theirs, first, None)[0]
        if winner.variant.name not in self.new.variants:
            return [(first, winner)]
        others = dict.fromkeys(name for name in (winner.variant.name, *self._edited()) if name != first.variant.name)
        more = [job for name in others for job in _jobs(self.ours, first, name)]
        return [self._pair(job) for job in (first, *more) if job is first or (suits(job) and not skip_reason(job))]

    def _edited(self) -> list[str]:
        """The variants that the edit touched, unless it touched what they all share."""
        both = [
            (variant, self.old.variants[name])
            for name, variant in self.new.variants.items()
            if name in self.old.variants
        ]
        edited = [
            new
            for new, old in both
            if (new.source_hash, new.tune, new.defaults) != (old.source_hash, old.tune, old.defaults)
        ]
        return [
            variant.name
            for variant in edited
            if len(edited) < len(both)
            or any(
                self.new.digests[file] != self.old.digests.get(file)
                for file in {*variant.files} - {*self.new.shared_files}
            )
        ]

    def _with_point(self, new: Job, point: Point) -> Pair:
        """An untuned edit takes the point's configuration too, unless its defaults are what changed."""
        usual = _default(_jobs(self.theirs, new, point["variant"])[0])
        repeated = {name: [one] for name, one in new.tuning.items() if one == point["params"].get(name)}
        values = repeated | allowed_values(self.old, point, [*new.problem.params, *repeated])
        old = _default(usual, {name: values[name][0] for name in usual.tuning if name in values})
        is_free = not self.sweep.swept and new not in self.ours.origins
        if is_free and (new.variant.name, new.tuning) == (usual.variant.name, usual.tuning):
            shared = replace(new, tuning=old.tuning)
            removed = {*new.variant.unlisted(old.tuning)} - {*old.variant.unlisted(old.tuning)}
            return new if removed or skip_reason(shared) else shared, old
        return new, old

    def _pair(self, new: Job) -> Pair:
        """With the variant of the same name, or else the old program's own choice. Hand-set tunables go to both."""
        rivals = [variant for variant in self.old.variants.values() if not variant.baseline]
        by_name = new.variant.name in self.old.variants or (self.sweep.variant_names and len(rivals) > 1)
        old = _jobs(self.theirs, new, new.variant.name if by_name else None)[0]
        if given := {name: value for name, value in new.tuning.items() if name in self.sweep.swept}:
            return new, _default(old, given)
        if new.variant.name != old.variant.name:
            return new, old
        usual = _default(new), _default(old)
        if any(usual[1].tuning.get(name, value) != value for name, value in usual[0].tuning.items()):
            return usual  # the defaults are what the edit changed
        if (new in self.ours.origins) == (old in self.theirs.origins):
            return new, old
        return _alike(new, old) if new in self.ours.origins else _alike(old, new)[::-1]


def _jobs(side: Tuning, like: Job, variant: str | None) -> list[Job]:
    """What `run` takes on that side for the same problem."""
    params = with_defaults(side.program.params, like.problem.params) | like.problem.params
    sweep = Sweep(side.program, ProgramFlags(variant=[variant] if variant else None), {})
    return sweep.jobs(Setting(replace(like.problem, params=params), {}), like.device, side.choose)


def _default(job: Job, given: dict[str, Scalar] | None = None) -> Job:
    return default_job(job.program, job.variant, job.problem, job.device, given)


def _alike(tuned: Job, untuned: Job) -> tuple[Job, Job]:
    """A side that was never tuned, as a fresh edit is, takes the other's configuration; or else both their defaults."""
    shared = {name: value for name, value in tuned.tuning.items() if name in untuned.tuning}
    if not untuned.variant.unlisted(shared) and not skip_reason(borrowed := _default(untuned, shared)):
        return tuned, borrowed
    return _default(tuned), untuned


def _check_same_problem(job: Job, opponent: Program) -> None:
    if job.program.params and not job.program.params.keys() & opponent.params.keys():
        raise CkError(
            f"{opponent.name} has none of the parameters of {job.program.name}, so they solve different problems"
        )
    for name in job.problem.params.keys() & opponent.params.keys():
        try:
            check_parameter(name, job.problem.params[name], opponent.params[name])
        except CkError as error:
            raise CkError(f"{opponent.name} cannot solve the same problem: {error}") from error
