"""Measures the program's baseline beside a search, so that the winner has something to be set against."""

from dataclasses import replace

from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.limits import skip_reason

_SECONDS, _SAMPLES = 0.02, 6  # the fewest that have an interval
_CUTOFF_MS = 100.0  # a slower baseline is launched only once


def measure_baseline(task: Task, record: RunRecord, protocol: Protocol) -> Point | None:
    """Once for each experiment and problem. None if it has no baseline here, or the search itself covers that."""
    program, executor = task.program, task.executor
    if not (record.entry and program.baseline) or program.baseline in task.space.grids:
        return None
    job = default_job(program, program.variants[program.baseline], task.problem, executor.device)
    if skip_reason(job):
        return None
    if known := record.cache.lookup([job], replace(protocol, quick=True), executor.devices):
        return known[job]
    protocol = replace(protocol, seconds=_SECONDS, least=_SAMPLES, cutoff_ms=_CUTOFF_MS)
    ((_, measurement),) = executor.measure([[job]], protocol)
    return record.add(job, measurement, replace(protocol, quick=not measurement.complete))
