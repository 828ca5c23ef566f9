"""Measures one case at many commits, in passes over all of them, so that drift cannot look like a step."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median

from ckrepo_modules.common.levels import Level, floor_of, level_of
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.protocol import Measurement, Protocol, repetition_seconds
from ckrepo_modules.engine.worker_pool import python_code
from ckrepo_modules.program.description.model import Job, Program
from ckrepo_modules.program.runner import runner_of
from ckrepo_modules.run.own_code import OwnCode

_MOST_JOBS, _MOST_WORKERS = 64, 8  # at a time
_PASS_SECONDS = 0.1  # for each job
_FEWEST_SAMPLES, _MOST_SAMPLES = 2, 8  # in a pass


class Passes:
    """Each pass counts as one process. A job that fails in any pass has failed."""

    def __init__(
        self, executor: Executor, protocol: Protocol, today: Program, most_samples: int = _MOST_SAMPLES
    ) -> None:
        self.executor, self.protocol, self.today, self._most_samples = executor, protocol, today, most_samples
        self.measurements: dict[Job, Measurement] = {}
        self.count = 0
        self.share = _FEWEST_SAMPLES  # samples of each job in the next pass

    def working(self, jobs: Iterable[Job]) -> list[Job]:
        return [job for job in jobs if job not in self.measurements or self.measurements[job].status == "ok"]

    def level(self, job: Job) -> Level | None:
        return level_of(self.measurements[job].samples["time_ms"])

    def floors(self, job: Job) -> Measurement:
        """With one sample for each pass: its floor."""
        whole, passes = self.measurements[job], defaultdict(list)
        for time, number in zip(whole.samples["time_ms"], whole.processes, strict=True):
            passes[number].append(time)
        return replace(whole, samples={"time_ms": list(map(floor_of, passes.values()))}, processes=list(passes))

    def start_again(self) -> None:
        """Only what a repetition costs is kept."""
        self.measurements, self.count = {}, 0

    def take(self, jobs: Sequence[Job]) -> None:
        share = self.protocol.samples_in(self.count, 0) if self.protocol.repetitions else self.share
        protocol = replace(self.protocol, processes=1, paired=True, threshold=None, max_noise=None, repetitions=share)
        warms_up = not all(runner_of(job).runs_commands for job in jobs)
        protocol = replace(protocol, warms_up=warms_up)
        for group in _groups(self.working(jobs)):
            for job, measurement in self.executor.measure([group], protocol):
                self._add(job, measurement)
            if warms_up or any(python_code(job.program) for job in group):
                self.executor.renew()
        self.count += 1
        if samples := [self.measurements[job].samples for job in self.working(jobs)]:
            cost = median(repetition_seconds({name: min(values) for name, values in own.items()}) for own in samples)
            self.share = max(_FEWEST_SAMPLES, min(self._most_samples, int(_PASS_SECONDS / max(cost, 1e-9))))

    def _add(self, job: Job, new: Measurement) -> None:
        new.processes = [self.count] * len(new.processes)
        if job not in self.measurements:
            OwnCode(self.today, job.program).check(job, new)
        if job not in self.measurements or new.status != "ok":
            self.measurements[job] = new
            return
        held = self.measurements[job]
        for name, values in new.samples.items():
            held.samples.setdefault(name, []).extend(values)
        held.processes += new.processes
        held.read |= new.read


def _groups(jobs: list[Job]) -> Iterator[list[Job]]:
    """They are drawn anew for each pass, so that what sets one group's moment apart is only noise."""
    workers = len({python_code(job.program) for job in jobs})
    count = -(-len(jobs) // (_MOST_JOBS if workers <= _MOST_WORKERS else _MOST_WORKERS))
    shuffled = random.sample(jobs, len(jobs))
    return (shuffled[start::count] for start in range(count))
