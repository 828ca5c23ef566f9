"""The program's baseline, which takes turns with a search's finalists, so that both meet the same load."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.executor import Measured
from ckrepo_modules.engine.protocol import Protocol, repetition_seconds
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.limits import skip_reason

_SAMPLES = 6  # the fewest that have an interval. After each, a library's threads may spin and must be waited for
_CUTOFF_MS = 100.0  # a slower baseline is launched only once


class Baseline:
    """`point` is its latest. There is no `job` if it cannot run here, or if the search itself covers it."""

    def __init__(self, task: Task, record: RunRecord, protocol: Protocol) -> None:
        self._record, self._executor = record, task.executor
        self._protocol = replace(protocol, repetitions=_SAMPLES, cutoff_ms=_CUTOFF_MS)
        self.job: Job | None = None
        self.point: Point | None = None
        program = task.program
        if record.entry and program.baseline and program.baseline not in task.space.grids:
            job = default_job(program, program.variants[program.baseline], task.problem, task.executor.device)
            if not skip_reason(job):
                known = record.cache.lookup([job], replace(protocol, quick=True), task.executor.devices)
                self.job, self.point = job, known.get(job)

    @property
    def is_due(self) -> bool:
        """Each final measures it anew, unless it has failed or is slow."""
        if not (point := self.point):
            return bool(self.job)
        return point["status"] == "ok" and point["metrics"]["time_ms"] <= _CUTOFF_MS

    @property
    def seconds(self) -> float:
        """What the final will spend on it, as far as that is known."""
        return (_SAMPLES + 2) * repetition_seconds(self.point["metrics"]) if self.point and self.is_due else 0

    def stands_beside(self, finalists: Iterable[Point]) -> bool:
        """Whether it needs no new measurement to be compared with these."""
        run = self.point and self.point["provenance"]["run_id"]
        return not self.is_due or all(point["provenance"]["run_id"] == run for point in finalists)

    def measure_with(self, finalists: list[Job], protocol: Protocol, final: str) -> Iterator[Measured]:
        """Yields only the finalists. It goes first, so that no long launch on the host lets their device fall idle."""
        if self.job and self.is_due:
            finalists, protocol = [self.job, *finalists], replace(protocol, baseline=self._protocol)
        for job, measurement in self._executor.measure([finalists], protocol):
            if job is not self.job:
                yield job, measurement
            elif measurement.complete:
                self.point = self._record.add(job, measurement, self._protocol, final=final)
            else:
                self.point = self._record.add(job, measurement, replace(self._protocol, quick=True))
