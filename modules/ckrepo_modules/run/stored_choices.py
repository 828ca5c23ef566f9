"""Which of the recorded choices are of today's program, and which one stands for a problem."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ckrepo import CkError, Entry
from ckrepo.terminal import count_of
from ckrepo_modules.common.metrics import Metrics, Objective, ObjectiveFlags
from ckrepo_modules.device.description import Device
from ckrepo_modules.experiment.choice_index import ChoiceGroup, find_choices
from ckrepo_modules.experiment.choices import Case, choice_objective, configuration_id, decide, standing_choice
from ckrepo_modules.experiment.rules import check_rule, holds
from ckrepo_modules.experiment.storage.records import Choice, Option
from ckrepo_modules.experiment.table import Table, group_rows
from ckrepo_modules.program.defaults import default_job, usual_job
from ckrepo_modules.program.description.model import Job, Problem, Program
from ckrepo_modules.run.guards import sizes_of
from ckrepo_modules.run.objective import program_objective


class Origin(NamedTuple):
    entry: Entry
    choice: Choice

    def __str__(self) -> str:
        choice = self.choice
        shapes = choice["rule"]["shapes"] if "rule" in choice else 0
        sizes = " ".join(f"{name}={value}" for name, value in choice["problem"].items())
        facts = {
            f"measured at {sizes}": sizes,
            f"by the rule for {count_of(shapes, 'shape')}": shapes,
            f"chosen by {choice['objective']}": not choice_objective(choice).is_speed,
            "a quick trial": choice["quick"],
            "not verified": not choice["verified"],
        }
        return ", ".join([self.entry.cid, *(text for text, holds in facts.items() if holds)])


class Scope(NamedTuple):
    """What choices compete for."""

    among: str
    case: Case


@dataclass(eq=False)
class StoredChoices:
    """A program's choices for one device. Each is read only when it is asked for."""

    program: Program
    device: Device
    flags: ObjectiveFlags
    _: KW_ONLY
    observed: Metrics | None = None
    cold_cache: bool = False

    def __post_init__(self) -> None:
        self.notes: dict[str, None] = {}  # why a choice was passed over
        self._standing: dict[Scope, Origin | None] = {}
        self._defaults: dict[Scope, Job | None] = {}
        self._current: dict[Scope, list[Origin]] = {}
        self._rivals: dict[Entry, tuple[Table, dict[str, list[int]]]] = {}  # for each point, the rows of its problem
        self.objective: Objective | None = None  # None: each case follows its own latest choice
        if self.flags.given:
            stored = sorted((group.latest for group in self.recorded), key=lambda choice: choice["order"])
            objectives = list(map(choice_objective, stored))
            self.objective = program_objective(self.program, self.flags, self.observed or {}, objectives)

    @cached_property
    def recorded(self) -> list[ChoiceGroup]:
        """The program's choices for this device, of any revision."""
        device = list(Case.of(self.device.facts, "", False, {}).device)
        groups = find_choices(self.program.name, self.program.hashes)
        return [group for group in groups if group.latest["device"] == device]

    @cached_property
    def _groups(self) -> dict[tuple[str, str, bool], list[ChoiceGroup]]:
        """Those whose winners are of today's revision, by who competed, the dataset and whether caches were cold."""
        groups = defaultdict(list)
        for group in self.recorded:
            choice = group.latest
            if "rule" not in choice and self._is_current(choice):
                groups[choice["among"], choice["dataset"], choice["cold_cache"]].append(group)
        return dict(groups)

    def _is_current(self, winner: Choice | Option) -> bool:
        variant = self.program.variants.get(winner["variant"])
        return bool(variant and winner["source_hash"] in variant.hashes)

    @cached_property
    def rules(self) -> list[Origin]:
        """The choices with a rule that is for the objective and all of today's revision, the latest first."""
        found = []
        for entry, choice in ((group.entry, group.latest) for group in self.recorded if "rule" in group.latest):
            if self.objective is None or self.objective.agrees_with(choice_objective(choice)):
                try:
                    check_rule(choice["rule"])
                except CkError as error:
                    self.notes[f"{entry.cid}: {error}"] = None
                else:
                    found += [Origin(entry, choice)] * all(map(self._is_current, choice["rule"]["options"]))
        return sorted(found, key=lambda origin: origin.choice["order"], reverse=True)

    def rule(self, scope: Scope, problem: Problem) -> Origin | None:
        """The latest that applies to the problem."""
        for origin in self.rules:
            choice = origin.choice
            alike = (choice["among"], choice["cold_cache"]) == (scope.among, scope.case.cold_cache)
            if alike and holds(choice["rule"]["when"], sizes_of(problem)):
                return origin
        return None

    def groups(self, scope: Scope) -> list[ChoiceGroup]:
        """Today's choices for all that differs from `scope` only in its problem."""
        return self._groups.get((scope.among, scope.case.dataset, scope.case.cold_cache), [])

    def current(self, scope: Scope) -> list[Origin]:
        """The scope's choices whose winner is of today's revision."""
        if scope not in self._current:
            found = [Origin(one.entry, choice) for one in self.groups(scope) for choice in one.at(scope.case.problem)]
            self._current[scope] = found
        return self._current[scope]

    def scope(self, among: str, problem: Problem) -> Scope:
        dataset = problem.dataset.name if problem.dataset else ""
        return Scope(among, Case.of(self.device.facts, dataset, self.cold_cache, problem.params))

    def default(self, scope: Scope, like: Problem) -> Job | None:
        """What runs untuned in a scope. `like` gives the dataset."""
        if scope not in self._defaults:
            self._defaults[scope], problem = None, replace(like, params=dict(scope.case.problem))
            with suppress(CkError):  # the program may no longer take that problem
                self._defaults[scope] = (
                    default_job(self.program, self.program.variants[scope.among], problem, self.device)
                    if scope.among
                    else usual_job(self.program, problem, self.device)
                )
        return self._defaults[scope]

    def standing(self, scope: Scope, like: Problem) -> Origin | None:
        if not self.current(scope):
            return None
        if scope not in self._standing:
            origins = {id(one.choice): one for one in self.current(scope) if self._counts(one.choice, scope, like)}
            choices = [origin.choice for origin in origins.values()]
            if found := standing_choice(choices, self.objective):
                self._standing[scope] = origins[id(found)]
            else:
                found = standing_choice(choices)
                self._standing[scope] = self._decide_again(origins[id(found)]) if found else None
        return self._standing[scope]

    def _counts(self, choice: Choice, scope: Scope, like: Problem) -> bool:
        """Format 1 did not note whether a sweep met the default."""
        if not choice.get("inferred") or not (default := self.default(scope, like)):
            return True
        return not {default.variant.name, job_id(default)}.isdisjoint(choice["measured"])

    def _decide_again(self, origin: Origin) -> Origin | None:
        """For an objective that no choice was made for, rank the points that another was made from."""
        entry, choice = origin
        if entry not in self._rivals:
            table = Table.load([entry])
            groups = group_rows(table, table.problem_columns).values()
            ids = table.column("point")
            self._rivals[entry] = table, {ids[row]: rows for rows in groups for row in rows}
        table, rows = self._rivals[entry]
        if self.objective is None or choice["point"] not in rows:
            return None
        variants = self.program.variants.values()
        rivals = {one for variant in variants if choice["among"] or not variant.baseline for one in variant.hashes}
        table = table.take(rows[choice["point"]])
        points = table.filter(source in rivals for source in table.column("source_hash")).newest()[0].points()
        self.objective.require(next((one for one in points if one["point"] == choice["point"]), points[0]))
        return Origin(entry, decide(points, self.objective, choice["among"], choice["order"]))

    @cached_property
    def outdated(self) -> set[str]:
        """The variants that were tuned, but only in an earlier revision."""
        tuned = {group.latest["among"] for group in self.recorded} & self.program.variants.keys()
        return tuned - {among for among, _, _ in self._groups}


def job_id(job: Job) -> str:
    return configuration_id(job.variant.name, job.tuning)
