"""Builds and measures sets of flags for one job. Sets that give the same binary are measured once."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low
from typing import Any

from ckrepo_modules.autotune.compiler.space import Flags
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import Point
from ckrepo_modules.device.worker import PointFailure
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.points import point_of
from ckrepo_modules.engine.protocol import SETTLED_MS, Protocol, repetition_seconds
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.program.description.compiler_flags import FLAGS
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.runner import runner_of

_CUTOFF = 1.15  # times the best; a short first run that is slower gets no more samples
_QUICK_SECONDS, _DUEL_SECONDS = 0.02, 0.05  # of samples of each side, where those are short
_QUICK_SAMPLES, _DUEL_SAMPLES, _MOST_SAMPLES = 2, 4, 20
_LEAST_TIMEOUT = 5.0
_FAR = 10.0


def behind(cost: float, other: float) -> float:
    """The logarithm of their ratio, and finite even if one has failed. Costs are negative where more is better."""
    if 0 < cost * other < math.inf:
        return math.log(cost / other) * math.copysign(1, other)
    return 0 if cost == other else math.copysign(_FAR, cost - other)


def sampled_values(point: Point, objective: Objective) -> list[Any]:
    """The objective in each repetition, though it may be an expression, or a size."""
    samples = point["samples"]
    rounds = ({key: one[at] for key, one in samples.items() if at < len(one)} for at in range(len(samples["time_ms"])))
    return [objective.value(point | {"metrics": point["metrics"] | metrics}) for metrics in rounds]


def undisturbed_times(point: Point) -> list[float]:
    """A command that had to wait for a core took no longer by itself than its processor time."""
    samples = point["samples"]
    times, passes = samples["time_ms"], point["metrics"].get("passes", 1)
    rows = zip(times, samples.get("cpu_ms", times), samples.get("wall_ms", times), strict=True)
    return [min(time, cpu / passes) if cpu > 0 and time * passes <= wall else time for time, cpu, wall in rows]


class FlagBench:
    """`points` holds the quick trial of each distinct binary. `fixed` flags follow those of every set.

    Less cost is better, and a set that fails costs infinity. `width` sets are best built at once.
    """

    def __init__(
        self, job: Job, fixed: str, executor: Executor, objective: Objective, protocol: Protocol, record: RunRecord
    ) -> None:
        self._job, self._fixed, self._executor, self._record = job, fixed, executor, record
        self._protocol = replace(protocol, warms_up=not runner_of(job).runs_commands)
        self.objective, self.width = objective, executor.build_slots
        self.points: dict[str, Point] = {}
        self.binaries: dict[Flags, str] = {}
        self._costs: dict[str, float] = {}  # of each binary, when it was last measured
        self._first_seconds = 0.0  # of the first trial, with its inputs and reference

    def aim_at(self, objective: Objective) -> None:
        self.objective = objective
        self._costs = {binary: self._cost(point) for binary, point in self.points.items()}

    def rank(self, point: Point) -> float:
        self.objective.require(point)
        return self.objective.cost(self.objective.value(point))

    def line(self, flags: Flags) -> str:
        return " ".join(filter(None, (*flags, self._fixed)))

    def job(self, flags: Flags) -> Job:
        return replace(self._job, tuning=self._job.tuning | {FLAGS: self.line(flags)})

    def binary(self, flags: Flags) -> str:
        if flags not in self.binaries:
            self.build([flags])
        return self.binaries[flags]

    def point(self, flags: Flags) -> Point:
        return self.points[self.binary(flags)]

    def build(self, sets: Sequence[Flags]) -> None:
        new = [flags for flags in sets if flags not in self.binaries]
        builds = [self._executor.prebuild(self.job(flags), self._protocol.timeout) for flags in new]
        for flags, build in zip(new, builds, strict=True):
            report = build.result() if build else {}
            digest = "" if isinstance(report, PointFailure) else report.get("binary")
            self.binaries[flags] = digest or self.line(flags)

    def _round_costs(self, point: Point) -> list[float]:
        if self.rank(point) == math.inf:
            return [math.inf] * _MOST_SAMPLES
        if self.objective.is_speed:
            return undisturbed_times(point)
        return list(map(self.objective.cost, sampled_values(point, self.objective)))

    def _cost(self, point: Point) -> float:
        return median_low(self._round_costs(point))

    def cost_of(self, flags: Flags) -> float:
        """Of a set that has been tried."""
        return self._costs[self.binaries[flags]]

    def try_quickly(self, sets: Sequence[Flags], best: Flags | None) -> None:
        """A binary that is slower than the best at its first run gets no more."""
        self.build(sets)
        new = {self.binaries[flags]: flags for flags in reversed(sets) if self.binaries[flags] not in self.points}
        protocol = replace(self._protocol, quick=True, repetitions=self._samples(best, _QUICK_SECONDS, _QUICK_SAMPLES))
        if best and self.objective.is_speed and (best_ms := self.cost_of(best)) < math.inf:
            limit = _LEAST_TIMEOUT + 3 * self._first_seconds
            is_settled = repetition_seconds(self.point(best)["metrics"]) * 1e3 >= SETTLED_MS
            cutoff = best_ms * (1 if is_settled else _CUTOFF)
            protocol = replace(protocol, best_ms=best_ms, cutoff_ms=cutoff, first_launch_timeout=limit)
            protocol = replace(protocol, warms_up=not is_settled)  # a short first run is no guide
        started = time.monotonic()
        binaries = {self.job(flags): binary for binary, flags in reversed(new.items())}
        points = self._record.cache.lookup(binaries, protocol, self._executor.devices)
        for job, measurement in self._executor.measure([[job] for job in binaries if job not in points], protocol):
            points[job] = self._record.add(job, measurement, protocol)
            self._first_seconds = self._first_seconds or time.monotonic() - started
        self.points |= {binary: points[job] for job, binary in binaries.items()}
        self._costs |= {binary: self._cost(points[job]) for job, binary in binaries.items()}

    def _samples(self, like: Flags | None, seconds: float, least: int) -> int:
        metrics = self.point(like)["metrics"] if like else None
        return (
            max(least, min(_MOST_SAMPLES, int(seconds / max(repetition_seconds(metrics), 1e-6)))) if metrics else least
        )

    def side_by_side(self, sets: Sequence[Flags]) -> list[list[float]]:
        """The costs of each in a few rounds. The last must have been tried."""
        protocol = replace(
            self._protocol, paired=True, repetitions=self._samples(sets[-1], _DUEL_SECONDS, _DUEL_SAMPLES)
        )
        jobs = list(map(self.job, sets))
        measured = dict(self._executor.measure([jobs], protocol))
        rounds = [self._round_costs(point_of(job, measured[job])) for job in jobs]
        self._costs |= {self.binary(flags): median_low(own) for flags, own in zip(sets, rounds, strict=True)}
        return rounds

    def final(self, jobs: Sequence[Job], repetitions: int, details: dict[str, Any]) -> dict[Job, Point]:
        """New samples, since those that chose the winner flatter it."""
        protocol = replace(self._protocol, paired=True, repetitions=repetitions)
        measured = self._executor.measure([jobs], protocol)
        return {
            job: self._record.add(job, measurement, protocol, final=FLAGS, **details) for job, measurement in measured
        }
