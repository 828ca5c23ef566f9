"""One live search: propose, build ahead, measure briefly, and at the end measure the leaders again."""

import bisect
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ckrepo_modules.autotune.explorer import Explorer, cost_of
from ckrepo_modules.autotune.flags import USUAL_EVALUATIONS, SearchFlags
from ckrepo_modules.autotune.live.final import Final, plan_final
from ckrepo_modules.autotune.live.history import read_history
from ckrepo_modules.autotune.live.objective import value_of
from ckrepo_modules.autotune.live.pipeline import Pipeline
from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.autotune.space import Configuration
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.finals import SPEED, aim_of, is_final
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.protocol import Measurement, Protocol
from ckrepo_modules.engine.results import Ledger
from ckrepo_modules.program.description.model import Job

USUAL_SECONDS = 60.0
_FEWEST_EVALUATIONS = 20  # of a search with no limit, however slow they are
_FINAL_SHARE = 0.15  # of the time
_STEADY_CUTOFF, _NOISY_CUTOFF = 1.1, 2.0  # times the best, on a GPU and on a CPU
_JITTER_MS = 0.005
_BUILDER_STOP_SECONDS = 0.1
_LEAST_PATIENCE = 5.0  # seconds. Giving up costs a new worker, and some drivers compile at the first launch

_ledger_lock = threading.Lock()  # the devices of a cluster are tuned side by side


class Tuner:
    """`points` holds each configuration's first point, in order. `report` hears of each new one."""

    def __init__(self, task: Task, flags: SearchFlags, ledger: Ledger, timeout: float) -> None:
        self.task, self._flags, self._ledger = task, flags, ledger
        self._aim = aim_of(flags.objective, flags.maximize)
        self._protocol = Protocol(seconds=0.01, least=3 if task.on_gpu else 5, timeout=timeout)
        with _ledger_lock:
            self.history = read_history(task, flags, ledger, self._protocol)
        self._explorer = Explorer(task.space, flags, self.history.experience, task.defaults)
        if self._explorer.blind:
            self.history = self.history._replace(experience=[])
        self.points: dict[Configuration, Point] = {}
        self.finalists: dict[Configuration, Point] = {}
        self._ranking: list[tuple[float, Configuration]] = []
        self._configurations: dict[Job, Configuration] = {}
        self._quickest: dict[str, float] = {}  # variant -> seconds for a whole measurement that went well
        for configuration, point in self.history.held.items():
            self._learn(configuration, point)

    def cost(self, point: Point) -> float:
        return cost_of(value_of(point, self._flags.objective), self._flags)

    def rank(self, point: Point) -> tuple[float, str]:
        """A GPU's clock is coarse enough for ties. The earlier point wins them, as it does in `best` and `run`."""
        return self.cost(point), point.get("timestamp", "")

    @property
    def best(self) -> Point | None:
        if sound := [point for point in self.finalists.values() if self.cost(point) < math.inf]:
            return min(sound, key=self.rank)
        return self.points[self._ranking[0][1]] if self._ranking else None

    @property
    def default(self) -> Point | None:
        for configuration in self.task.defaults[:1]:
            return self.finalists.get(configuration) or self.points.get(configuration)
        return None

    def run(self, started: float, seconds: float | None, report: Callable[[], None]) -> None:
        flags = self._flags
        seconds = USUAL_SECONDS if flags.unbounded else seconds
        pipeline = Pipeline(
            self.task, self._protocol.timeout, blind=self._explorer.blind, evaluations=flags.evaluations
        )
        while (deadline := self._deadline(started, seconds)) > time.monotonic():
            if not (batches := pipeline.batches(self._propose, deadline)):
                break
            began = time.monotonic()
            for job, measurement in self.task.executor.measure(batches, self._hurried(batches)):
                if measurement.status == "ok":
                    took = min(time.monotonic() - began, self._quickest.get(job.variant.name, math.inf))
                    self._quickest[job.variant.name] = took
                self._learn(self._configurations.pop(job), self._record(job, measurement))
                report()
        pipeline.stop()
        self._hold_final(_FINAL_SHARE * (seconds or max(time.monotonic() - started, USUAL_SECONDS / 4)))

    def _deadline(self, started: float, seconds: float | None) -> float:
        """When the search must make way for the final."""
        if seconds is None or not self.points or (self._flags.unbounded and len(self.points) < _FEWEST_EVALUATIONS):
            return math.inf
        final = self._plan_final(_FINAL_SHARE * seconds)
        overhead = len(final.entrants) * min(self._quickest.values(), default=0)
        overhead += _BUILDER_STOP_SECONDS * self.task.executor.build_slots * self.task.on_gpu
        return started + seconds - min(final.seconds + overhead, 2 * _FINAL_SHARE * seconds)

    def _propose(self) -> Job | None:
        if self._flags.unbounded and len(self._explorer.costs) - len(self.history.held) >= USUAL_EVALUATIONS:
            return None
        if (configuration := self._explorer.next()) is None:
            return None
        job = self.task.job(configuration)
        self._configurations[job] = configuration
        return job

    def _hurried(self, batches: list[list[Job]]) -> Protocol:
        """The protocol that spends next to nothing on a configuration far behind the best."""
        if not (self._aim == SPEED and (best := self.best)):
            return self._protocol
        best_ms = best["metrics"]["time_ms"]
        overhead = max(self._usual_seconds(job) for batch in batches for job in batch)
        return replace(
            self._protocol,
            cutoff_ms=_JITTER_MS + best_ms * (_STEADY_CUTOFF if self.task.on_gpu else _NOISY_CUTOFF),
            first_launch_timeout=_LEAST_PATIENCE + 20 * best_ms / 1e3 + 3 * overhead,
        )

    def _usual_seconds(self, job: Job) -> float:
        """A launch can come with much else, such as a program's start or an array made for the variant."""
        variant = job.variant
        if variant.name in self._quickest:
            return self._quickest[variant.name]
        own_data = any(array.generator for name, array in variant.arrays.items() if name not in job.program.arrays)
        return math.inf if own_data or variant.runner != "opencl" else min(self._quickest.values(), default=math.inf)

    def _record(self, job: Job, measurement: Measurement, details: dict[str, Any] | None = None) -> Point:
        with _ledger_lock:
            return self._ledger.add(job, measurement, self._protocol, details)

    def _learn(self, configuration: Configuration, point: Point) -> None:
        self.points[configuration] = point
        self._explorer.tell(configuration, cost := self.cost(point))
        if cost < math.inf:
            bisect.insort(self._ranking, (cost, configuration))

    def _plan_final(self, allowance: float) -> Final:
        leaders = {configuration: cost for cost, configuration in self._ranking[:16]}
        firsts = (
            next((one for _, one in self._ranking if one.variant == name), None) for name in self.task.space.grids
        )
        yardsticks = [one for one in (*self.task.defaults[:1], *firsts) if one and one not in self.finalists]
        return plan_final(leaders, self.points, yardsticks, allowance, steady=self.task.on_gpu)

    def _hold_final(self, allowance: float) -> None:
        field = sorted(f"{one.variant} {self.task.space.params(one)}" for one in self.points)
        details: dict[str, Any] = {"final": True, "aim": self._aim, "field": digest_of(field)}
        if self._take_held_final(details):
            return
        details |= {"settles": self.history.runs} if self.history.runs else {}
        # A leader can fail when it runs again, and then the next ones get their turn.
        while self._ranking and all(self.cost(point) == math.inf for point in self.finalists.values()):
            final = self._plan_final(allowance)
            jobs = {self.task.job(configuration): configuration for configuration in final.entrants}
            protocol = replace(self._protocol, repetitions=final.repetitions, paired=not self.task.on_gpu)
            for job, measurement in self.task.executor.measure([list(jobs)], protocol):
                role = {"yardstick": True} if jobs[job] in final.yardsticks else {}
                self.finalists[jobs[job]] = self._record(job, measurement, details | role)
            self._ranking = [item for item in self._ranking if item[1] not in self.finalists]

    def _take_held_final(self, details: dict[str, Any]) -> bool:
        """The last final stands if nothing was measured since, and it had the same aim and field."""
        if len(self.points) > len(self.history.held) or not self._ranking:
            return False
        last = max(self.points.values(), key=lambda point: point["timestamp"])["provenance"]
        if details.items() <= last.get("details", {}).items():
            finalists = {
                configuration: point
                for configuration, point in self.points.items()
                if is_final(point["provenance"]) and point["provenance"].get("run_id") == last.get("run_id")
            }
            self.finalists = finalists if any(self.cost(point) < math.inf for point in finalists.values()) else {}
        return bool(self.finalists)
