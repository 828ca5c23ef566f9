"""The configuration that `run` takes: the winner of a program's standing choice on one device."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ckrepo import CkError
from ckrepo_modules.common.limits import split_limit
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.common.privacy import recorded_params, recorded_value
from ckrepo_modules.experiment.choice_index import nearest_problems
from ckrepo_modules.experiment.choices import ALL_VARIANTS, overrules
from ckrepo_modules.experiment.rules import valid_options
from ckrepo_modules.experiment.storage.records import Choice, Option
from ckrepo_modules.program.description.compiler_flags import FLAGS, only_optimises
from ckrepo_modules.program.description.model import Job, Problem, Variant
from ckrepo_modules.program.description.schema import Scalar
from ckrepo_modules.program.limits import skip_reason, suits
from ckrepo_modules.run.guards import sizes_of
from ckrepo_modules.run.stored_choices import Origin, Scope, StoredChoices


def listed_values(variant: Variant, winner: Choice | Option) -> dict[str, Scalar]:
    """Only listed values are taken from a record, since they reach a compiler and may be a stranger's."""
    given = recorded_params(winner["tunables"])
    listed = {name: {recorded_value(value): value for value in values} for name, values in variant.tune.items()}
    if only_optimises(FLAGS, given.get(FLAGS), variant.tune.get(FLAGS, ())):
        listed[FLAGS][given[FLAGS]] = given[FLAGS]
    return {name: values[given[name]] for name, values in listed.items() if given.get(name) in list(values)}


@dataclass(eq=False, kw_only=True)
class Tuning(StoredChoices):
    """`origins` says where each job that `choose` gave came from. If `ignored`, it gives the defaults."""

    ignored: bool = False
    origins: dict[Job, Origin] = field(default_factory=dict, init=False)

    def among(self, variants: Iterable[str]) -> "Tuning":
        """A new one, as if the program had only these variants. It does not read the choices again."""
        program = replace(self.program, variants={name: self.program.variants[name] for name in variants})
        narrower = Tuning(program, self.device, ObjectiveFlags(), cold_cache=self.cold_cache, ignored=self.ignored)
        narrower.objective, narrower.recorded = self.objective, self.recorded
        return narrower

    def choose(self, default: Job, among: str) -> Job:
        """The tuned job to run in place of `default`, or else that. `among` is its variant, or ALL_VARIANTS."""
        limit = split_limit(self.objective.expression)[1] if self.objective else ""
        if self.ignored or not (self.recorded or limit):
            return default
        if found := self.winner(default, among):
            self.origins[found[0]] = found[1]
        elif limit:
            for origin, _ in self._candidates(default, among):  # the default is among those known to break the limit
                if origin.choice["value"] is None:
                    raise CkError(
                        f"no configuration in {origin.entry.cid} has {limit}; loosen the limit, or tune for longer"
                    )
            self.notes[f"no tuning applies here, so the default is used, which may not have {limit}"] = None
        job = found[0] if found else default
        self._explain(job, among)
        return job

    def winner(self, default: Job, among: str) -> tuple[Job, Origin] | None:
        """That of the rule, or of the standing choice at the nearest problem, that is valid here."""
        for origin, exact in self._candidates(default, among):
            if origin.choice["value"] is None:  # the winner failed when it ran again
                return None
            job = self.job_of(origin.choice, default)
            if job and (exact or job.variant is default.variant or suits(job)):
                return job, origin
        return None

    def _candidates(self, default: Job, among: str) -> Iterator[tuple[Origin, bool]]:
        """Nearest first, each with whether it was meant for this problem. A warm choice will do for a cold run."""
        problem = default.problem
        for scope in (self.scope(one, problem) for one in dict.fromkeys([among, default.variant.name])):
            for wanted in dict.fromkeys([scope, Scope(scope.among, scope.case._replace(cold_cache=False))]):
                yield from ((origin, True) for origin in self._meant_for(wanted, problem))
                for other in self._others(wanted):
                    # A choice tells what beat the default, so it says nothing where the default is another.
                    usual = self.default(other, problem)
                    same = usual and usual.variant is default.variant and usual.tuning == default.tuning
                    if same and (origin := self.standing(other, problem)):
                        yield origin, False

    def _meant_for(self, scope: Scope, problem: Problem) -> Iterator[Origin]:
        own, rule = self.standing(scope, problem), self.rule(scope, problem)
        if own and (not rule or overrules(own.choice, rule.choice)):
            yield own
        if rule:
            for option in valid_options(rule.choice["rule"], sizes_of(problem)):
                yield Origin(rule.entry, rule.choice | {"variant": option["variant"], "tunables": option["tunables"]})
            yield from filter(None, [own])

    def _others(self, wanted: Scope) -> Iterator[Scope]:
        among, case = wanted
        problems = nearest_problems(self.groups(wanted), case.problem)
        return (Scope(among, case._replace(problem=one)) for one in problems if one != case.problem)

    def job_of(self, winner: Choice | Option, like: Job) -> Job | None:
        """None if `run` would not take this configuration in place of `like`."""
        variant = self.program.variants[winner["variant"]]
        tuning = listed_values(variant, winner)
        if unlisted := [name for name in variant.tune if name not in tuning]:
            self.notes[f"the chosen value of {unlisted[0]} is not used, because the program does not list it"] = None
            return None
        job = replace(like, variant=variant, tuning=tuning)
        return None if skip_reason(job) else job

    def _explain(self, job: Job, among: str) -> None:
        name = job.variant.name
        for outdated in sorted(self.outdated):
            if among in (ALL_VARIANTS, outdated):
                self.notes[f"{outdated} counts as untuned, as its source has changed since it was tuned"] = None
        if among == ALL_VARIANTS and not self.current(self.scope(among, job.problem)):
            for other in self.program.variants.values():
                if (
                    other is not job.variant
                    and not other.baseline
                    and self.current(self.scope(other.name, job.problem))
                ):
                    advice = "`autotune` with no --variant compares them"
                    self.notes[f"{other.name} was tuned, but never compared with {name}; {advice}"] = None
