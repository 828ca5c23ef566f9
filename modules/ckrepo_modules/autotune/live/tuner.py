"""One live search: propose, build ahead, measure briefly, and at the end measure the leaders again."""

import bisect
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ckrepo_modules.autotune.explorer import Explorer
from ckrepo_modules.autotune.flags import USUAL_EVALUATIONS, USUAL_SECONDS, SearchFlags
from ckrepo_modules.autotune.live.baseline import Baseline
from ckrepo_modules.autotune.live.final import Final, plan_final
from ckrepo_modules.autotune.live.history import read_history
from ckrepo_modules.autotune.live.pipeline import Pipeline
from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.autotune.strategy import Configuration, Experience
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.experiment.choices import ALL_VARIANTS, rank_points, standing_choice
from ckrepo_modules.experiment.rules import follow
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.runner import runs_on_host
from ckrepo_modules.run.decisions import record_search
from ckrepo_modules.run.guards import sizes_of
from ckrepo_modules.run.tuned import Tuning

FEWEST_EVALUATIONS = 20  # of a search with no limit, however slow they are
_FINAL_SHARE = 0.15  # of the time
_JITTER_MS = 0.005
_BUILDER_STOP_SECONDS = 0.1
_LEAST_FIRST_LAUNCH = 5.0  # seconds. Giving up costs a new worker, and some drivers compile at the first launch


class Tuner:
    """`points` holds each configuration's first point, in order. `report` hears of each new one."""

    baseline: Baseline | None = None  # to measure with the final

    def __init__(
        self,
        task: Task,
        flags: SearchFlags,
        record: RunRecord,
        protocol: Protocol,
        tuning: Tuning,
        known: Sequence[Experience] = (),
        seeds: Sequence[Configuration] = (),
    ) -> None:
        """`known` is what this run has found on other problems, and `seeds` are tried before the strategy is asked."""
        self.task, self._flags, self._record, self._tuning = task, flags, record, tuning
        self.objective = self._tuning.objective or Objective()
        self._protocol = replace(protocol, seconds=0.01, least=task.profile.quick_samples, quick=True)
        self.history = read_history(task, self.objective, flags.warm_start, record, self._protocol, known)
        self._details: dict[str, Any] = {}  # for the provenance of the finalists
        self.unmet = ""  # the standing winner, if it is outside the space
        self._incumbents = self._find_incumbents() if record.entry else []
        first = [*self._incumbents, *seeds]
        self._explorer = Explorer(task.space, flags, self.history.experience, task.defaults, first)
        if self._explorer.blind:
            self.history = self.history._replace(experience=[])
        self.points: dict[Configuration, Point] = {}
        self.finalists: dict[Configuration, Point] = {}
        self._ranking: list[tuple[float, Configuration]] = []
        self._configurations: dict[Job, Configuration] = {}
        self._quickest: dict[str, float] = {}  # variant -> seconds for a whole measurement that went well
        for configuration, point in self.history.resumed.items():
            self._learn(configuration, point)

    def _find_incumbents(self) -> list[Configuration]:
        """The winners of the standing choices, which the search has to measure if it is to replace them."""
        found = []
        for among in (ALL_VARIANTS, *self.task.space.grids):
            scope = self._tuning.scope(among, self.task.problem)
            choice = standing_choice((origin.choice for origin in self._tuning.current(scope)), self.objective)
            if choice and choice["value"] is not None:
                if configuration := self.task.space.find(choice["variant"], choice["tunables"]):
                    found.append(configuration)
                elif not self.unmet:
                    self.unmet = " ".join([choice["variant"], *(f"{k}={v}" for k, v in choice["tunables"].items())])
            if rule := self._tuning.rule(scope, self.task.problem):
                option = follow(rule.choice["rule"], sizes_of(self.task.problem))
                found += filter(None, [option and self.task.space.find(option["variant"], option["tunables"])])
        return list(dict.fromkeys(found))

    def cost(self, point: Point) -> float:
        return self.objective.cost(self.objective.value(point))

    @property
    def results(self) -> dict[Configuration, Point]:
        """Each configuration's latest point."""
        return self.points | self.finalists

    @property
    def best(self) -> Point | None:
        leaders = [
            *rank_points(self.finalists.values(), self.objective)[:1],
            *(self.points[one] for _, one in self._ranking[:1]),
        ]
        return next((point for point in leaders if self.cost(point) < math.inf), None)

    @property
    def default(self) -> Point | None:
        for configuration in self.task.defaults[:1]:
            return self.finalists.get(configuration) or self.points.get(configuration)
        return None

    def run(self, started: float, seconds: float | None, report: Callable[[], None]) -> None:
        seconds = USUAL_SECONDS if self._flags.unbounded else seconds
        try:
            self._search(started, seconds, report).stop(for_good=True)
            self._hold_final(_FINAL_SHARE * (seconds or max(time.monotonic() - started, USUAL_SECONDS / 4)))
        except KeyboardInterrupt:
            self.record_choices()
            raise
        self.record_choices()

    def record_choices(self) -> None:
        points = {self.task.job(one): point for one, point in self.results.items()}
        record_search(self._record, self._tuning, points, list(self.finalists.values()))

    def _search(self, started: float, seconds: float | None, report: Callable[[], None]) -> Pipeline:
        flags = self._flags
        pipeline = Pipeline(
            self.task, self._protocol.timeout, blind=self._explorer.blind, evaluations=flags.evaluations
        )
        while (deadline := self._deadline(started, seconds)) > time.monotonic():
            if not (batches := pipeline.batches(self._propose, deadline)):
                break
            self._try(batches, report)
        return pipeline

    def _try(self, batches: list[list[Job]], report: Callable[[], None]) -> None:
        began = time.monotonic()
        for job, measurement in self.task.executor.measure(batches, self._hurried(batches)):
            if measurement.status == "ok":
                took = min(time.monotonic() - began, self._quickest.get(job.variant.name, math.inf))
                self._quickest[job.variant.name] = took
            self._learn(self._configurations.pop(job), self._record.add(job, measurement, self._protocol))
            report()

    def _deadline(self, started: float, seconds: float | None) -> float:
        """When the search must make way for the final."""
        if seconds is None or not self.points or (self._flags.unbounded and len(self.points) < FEWEST_EVALUATIONS):
            return math.inf
        final = self._plan_final(_FINAL_SHARE * seconds)
        overhead = len(final.entrants) * min(self._quickest.values(), default=0)
        overhead += _BUILDER_STOP_SECONDS * self.task.executor.build_slots * self.task.profile.builds_overlap
        overhead += self.baseline.seconds if self.baseline else 0
        return started + seconds - min(final.seconds + overhead, 2 * _FINAL_SHARE * seconds)

    def _propose(self) -> Job | None:
        if self._flags.unbounded and len(self._explorer.costs) - len(self.history.resumed) >= USUAL_EVALUATIONS:
            return None
        if (configuration := self._explorer.next()) is None:
            return None
        job = self.task.job(configuration)
        self._configurations[job] = configuration
        return job

    def _hurried(self, batches: list[list[Job]]) -> Protocol:
        """The protocol that spends next to nothing on a configuration far behind the best."""
        if not (self.objective.is_speed and (best := self.best)):
            return self._protocol
        best_ms = best["metrics"]["time_ms"]
        overhead = max(self._usual_seconds(job) for batch in batches for job in batch)
        return replace(
            self._protocol,
            best_ms=best_ms,
            cutoff_ms=_JITTER_MS + best_ms * self.task.profile.cutoff,
            first_launch_timeout=_LEAST_FIRST_LAUNCH + 20 * best_ms / 1e3 + 3 * overhead,
        )

    def _usual_seconds(self, job: Job) -> float:
        """A launch can come with much else, such as a program's start or an array made for the variant."""
        variant = job.variant
        if variant.name in self._quickest:
            return self._quickest[variant.name]
        own_data = job.program.generates_own_arrays(variant)
        return math.inf if own_data or runs_on_host(job) else min(self._quickest.values(), default=math.inf)

    def _learn(self, configuration: Configuration, point: Point) -> None:
        self.objective.require(point)
        self.points[configuration] = point
        self._tell(configuration, point)
        if (cost := self.cost(point)) < math.inf:
            bisect.insort(self._ranking, (cost, configuration))

    def _tell(self, configuration: Configuration, point: Point) -> None:
        self._explorer.tell(configuration, self.cost(point))

    def _plan_final(self, allowance: float) -> Final:
        leaders = {configuration: cost for cost, configuration in self._ranking[:16]}
        firsts = (
            next((one for _, one in self._ranking if one.variant == name), None) for name in self.task.space.grids
        )
        yardsticks = [
            one
            for one in (*self.task.defaults[:1], *self._incumbents[:1], *firsts)
            if one and one not in self.finalists
        ]
        return plan_final(leaders, self.points, yardsticks, allowance, self.task.profile)

    def _final_name(self) -> str:
        return digest_of(sorted(f"{one.variant} {self.task.space.params(one)}" for one in self.points), self.objective)

    def _last_final(self) -> dict[Configuration, Point]:
        """With nothing new, the last final of this field stands."""
        name = self._final_name() if len(self.points) == len(self.history.resumed) else "another"
        return {
            one: point
            for one, point in self.points.items()
            if point["provenance"].get("details", {}).get("final") == name
        }

    def _hold_final(self, allowance: float) -> None:
        name, self.finalists = self._final_name(), self._last_final()
        if self.baseline and not self.baseline.stands_beside(self.finalists.values()):
            self.finalists = {}
        # A leader can fail when it runs again, and then the next ones get their turn.
        while self._ranking and all(self.cost(point) == math.inf for point in self.finalists.values()):
            final = self._plan_final(allowance)
            jobs = {self.task.job(configuration): configuration for configuration in final.entrants}
            protocol = replace(
                self._protocol, repetitions=final.repetitions, paired=self.task.profile.paired, quick=False
            )
            for job, measurement in (
                self.baseline.measure_with(list(jobs), protocol, name)
                if self.baseline
                else self.task.executor.measure([list(jobs)], protocol)
            ):
                self.finalists[jobs[job]] = self._record.add(job, measurement, protocol, final=name, **self._details)
            self._ranking = [item for item in self._ranking if item[1] not in self.finalists]
