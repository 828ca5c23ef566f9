"""Measures a batch of jobs on one problem, interleaved, so that drift falls on all of them alike."""

import math
import os
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from ckrepo import CkError
from ckrepo.timers import Timers
from ckrepo_modules.common.statistics import noise
from ckrepo_modules.device.worker import PointFailure, Worker
from ckrepo_modules.engine.protocol import (
    FIRST_LAUNCH,
    PREPARATION_SECONDS,
    PREPARING,
    SETTLED_MS,
    Admission,
    Measurement,
    Protocol,
    repetition_seconds,
)
from ckrepo_modules.engine.stopping_rule import is_settled, is_steady
from ckrepo_modules.engine.worker_pool import WorkerPool, order_for, session_in
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.limits import skip_reason
from ckrepo_modules.program.runner import Sample, runs_on_gpu

if TYPE_CHECKING:
    from ckrepo_modules.engine.session import Session

_GPU_FIRST_LAUNCH_MS = 1.0  # more than being the first adds to a launch on a GPU
_WARM_UP_SECONDS = 0.01
_MOST_WARM_UPS = 20
_ROUNDS = 10
_PAIRED_ROUNDS = 50
_LONGEST_TURN_SECONDS = 0.5

Finished = Iterator[tuple[Job, Measurement]]


def measure_in_turns(
    batches: Sequence["Batch"], protocol: Protocol, workers: WorkerPool, *, times_the_host: bool
) -> Finished:
    """Each process in turn measures all the batches. A job is handed over as soon as its measurement is final."""
    started, turn = time.monotonic(), 0
    jobs = [progress.job for batch in batches for progress in batch.unfinished]
    workers.start(protocol.processes, jobs, times_the_host=times_the_host)
    while wanting := [
        batch for batch in batches if batch.wants_turn(turn, (time.monotonic() - started) / len(batches))
    ]:
        index = turn % protocol.processes
        if turn >= protocol.processes > 1:
            workers.stop(index)  # only a new process tells more of the noise between processes
        for batch in wanting:
            yield from batch.take_turn(index, turn)
        if protocol.processes > 1:
            workers.release(index)
            others = _crowding()
            for progress in (progress for batch in wanting for progress in batch.unfinished if others is not None):
                progress.measurement.crowding.append(others or 0)
        turn += 1
    for batch in batches:
        yield from batch.hand_over(everything=True)


class _Progress:
    """How far one job has come."""

    def __init__(self, number: int, job: Job) -> None:
        self.number, self.job = number, job
        self.measurement = Measurement(job.device)
        self.timers = Timers()
        self.read: dict[str, str] = {}
        self.cost = 0.0  # seconds for a repetition
        self.admission: Admission | None = None  # in the first process
        self.ready_in: Worker | None = None
        self.finished = False

    @contextmanager
    def session(self, worker: Worker, timeout: float) -> Iterator["Session"]:
        """For one call, whose timers count as this job's."""
        try:
            yield session_in(worker, timeout)
        finally:
            self.timers.merge(worker.timer_rows)
            self.read |= worker.read

    def keep(self, samples: list[Sample], process: int) -> None:
        for sample in samples:
            for name, value in sample.items():
                self.measurement.samples.setdefault(name, []).append(value)
            self.measurement.processes.append(process)

    def fail(self, failure: PointFailure) -> None:
        complete = self.measurement.complete
        self.read |= failure.read
        self.measurement = Measurement(self.job.device, failure.status, str(failure), failure.log, complete=complete)
        self.finished = True

    @property
    def noise(self) -> float:
        reach = noise(self.measurement.samples["time_ms"], self.measurement.processes)
        return math.inf if reach is None else reach


class Batch:
    def __init__(
        self, jobs: Sequence[Job], protocol: Protocol, workers: WorkerPool, failed_builds: Mapping[Job, PointFailure]
    ) -> None:
        self.protocol, self.workers = protocol, workers
        self._jobs = [_Progress(number, job) for number, job in enumerate(jobs)]
        self._entered: set[Worker] = set()  # in this turn
        self._index = self._process = 0
        self._shuffler = random.Random()
        for progress in self._jobs:
            if reason := skip_reason(progress.job):
                progress.fail(PointFailure("skipped", reason))
            elif progress.job in failed_builds:
                progress.fail(failed_builds[progress.job])

    @property
    def unfinished(self) -> list[_Progress]:
        return [progress for progress in self._jobs if not progress.finished]

    def _protocol_of(self, progress: _Progress) -> Protocol:
        return (progress.job.variant.baseline and self.protocol.baseline) or self.protocol

    def wants_turn(self, turn: int, elapsed: float) -> bool:
        protocol, pair = self.protocol, self._pair()
        if turn < protocol.processes or not self.unfinished:
            return bool(self.unfinished)
        noisy = protocol.max_noise is not None and any(one.noise > protocol.max_noise for one in self.unfinished)
        return elapsed < protocol.max_time and (noisy or (pair is not None and not is_settled(*pair, protocol.cases)))

    def _pair(self) -> tuple[Measurement, Measurement, float] | None:
        """The two sides and the threshold, if a verdict is wanted and both still stand."""
        if self.protocol.threshold is None or len(sides := self.unfinished) != 2:
            return None
        return sides[0].measurement, sides[1].measurement, self.protocol.threshold

    def hand_over(self, *, everything: bool = False) -> Finished:
        for progress in [progress for progress in self._jobs if progress.finished or everything]:
            self._jobs.remove(progress)
            progress.measurement.timers = progress.timers.rows()
            progress.measurement.read = {name: state for name, state in progress.read.items() if state}
            yield progress.job, progress.measurement

    def take_turn(self, index: int, turn: int) -> Finished:
        """One process verifies each job, then samples them in rounds."""
        protocol = self.protocol
        self._index, self._process, self._entered = index, turn if protocol.processes > 1 else 0, set()
        # Whichever gets its memory first can be some percent faster, so they take turns at that too.
        for progress in self.unfinished[:: -1 if turn % 2 else 1]:
            progress.ready_in = None
            self._attempt(progress)
            yield from self.hand_over()
        counts = {one: self._protocol_of(one).samples_in(turn, one.cost) for one in self.unfinished}
        if protocol.paired:
            pairs = [one for one in counts if self._protocol_of(one) is protocol]
            counts |= dict.fromkeys(pairs, min(map(counts.__getitem__, pairs), default=0))
        rounds = 1 if len(counts) < 2 else _PAIRED_ROUNDS if protocol.paired else _ROUNDS
        rounds = max([rounds, *(math.ceil(count * one.cost / _LONGEST_TURN_SECONDS) for one, count in counts.items())])
        rounds = min(rounds, max(counts.values(), default=0))
        deadline = time.monotonic() + protocol.max_time / (2 * protocol.processes)
        yield from self._sample_in_rounds(counts, rounds, first=True)
        while (pair := self._pair()) and time.monotonic() < deadline and not is_steady(*pair):
            yield from self._sample_in_rounds(counts, rounds, first=False)
        for step in (self._observe, self._check_work) if turn == 0 else ():
            for progress in self.unfinished:
                self._attempt(progress, step)

    def _sample_in_rounds(self, counts: Mapping[_Progress, int], rounds: int, *, first: bool) -> Finished:
        """The order is random, since a fixed one can fall into step with the system's scheduler."""
        for round_ in range(rounds):
            for progress in self._shuffler.sample(self.unfinished, len(self.unfinished)):
                if share := counts[progress] * (round_ + 1) // rounds - counts[progress] * round_ // rounds:
                    is_first, is_last = first and round_ == 0, round_ == rounds - 1
                    self._attempt(progress, partial(self._keep_samples, count=share, first=is_first, last=is_last))
            yield from self.hand_over()

    def _attempt(self, progress: _Progress, step: Callable[[_Progress, Worker], None] | None = None) -> None:
        """Take a step, verifying first where this process has not: it may have replaced one that crashed."""
        try:
            worker = self.workers.worker(self._index, progress.job.program)
            if progress.ready_in is not worker:
                self._admit(progress, worker)
            if step and not progress.finished:
                step(progress, worker)
        except PointFailure as failure:
            progress.fail(failure)

    def _keep_samples(self, progress: _Progress, worker: Worker, count: int, first: bool, last: bool) -> None:
        """Another job has just had the caches, so a short one leads with repetitions that do not count."""
        warm_ups = max(1, min(_MOST_WARM_UPS, int(_WARM_UP_SECONDS / max(progress.cost, 1e-9)))) if first else 1
        warm_ups *= self.protocol.warms_up and progress.cost * 1e3 <= SETTLED_MS
        progress.keep(self._sample(progress, worker, warm_ups, count, checked=last), self._process)

    def _sample(self, progress: _Progress, worker: Worker, warm_ups: int, count: int, *, checked: bool) -> list[Sample]:
        with progress.session(worker, self.protocol.timeout) as session:
            return session.sample(progress.number, warm_ups, count, checked)

    def _observe(self, progress: _Progress, worker: Worker) -> None:
        for observer in self.protocol.observers:
            with progress.session(worker, self.protocol.timeout) as session:
                progress.measurement.metrics |= session.observe(progress.number, observer)

    def _check_work(self, progress: _Progress, worker: Worker) -> None:
        measurement, time_ms = progress.measurement, median(progress.measurement.samples["time_ms"])
        measurement.checks += ["last timed run"] * measurement.verified
        if time_ms < (self.protocol.best_ms or math.inf):  # in a search, skipping work would make it the best
            with progress.session(worker, self.protocol.timeout) as session:
                checks, doubt = session.check_work(progress.number, time_ms)
            measurement.checks += checks
            measurement.doubt(doubt)

    def _admit(self, progress: _Progress, worker: Worker) -> None:
        protocol, measurement = self.protocol, progress.measurement
        admission = self._verify(progress, worker)
        progress.ready_in = worker
        if progress.admission is not None:
            return
        progress.admission, verdict = admission, admission.verdict
        measurement.verified, measurement.metrics = verdict.verified, verdict.metrics
        measurement.checks = ["first run"] * verdict.verified + list(admission.checks)
        measurement.message = verdict.remark
        measurement.doubt(admission.doubt)
        measurement.compiler, measurement.printed = admission.compiler, worker.output
        if protocol.save_outputs:
            with progress.session(worker, PREPARATION_SECONDS) as session:
                session.save_outputs(progress.number, protocol.save_outputs)
        self._estimate_cost(progress, worker, verdict.sample)
        if not progress.finished:
            with progress.session(worker, protocol.timeout) as session:
                session.check_repeats(progress.number)

    def _verify(self, progress: _Progress, worker: Worker) -> Admission:
        timeout, limit, first = self.protocol.timeout, self.protocol.first_launch_limit, worker not in self._entered
        self._entered.add(worker)
        try:
            with progress.session(worker, timeout) as session:
                return session.admit(progress.number, order_for(progress.job), self.protocol, first, progress.admission)
        except PointFailure as failure:
            if worker.step == PREPARING:
                raise CkError(f"making the inputs and the reference failed: {failure}") from failure
            if failure.status == "timeout" and worker.step == FIRST_LAUNCH and limit < timeout:
                progress.measurement.complete = False
                raise PointFailure(
                    "timeout", f"stopped early after {limit:.3g} s, far slower than the best"
                ) from failure
            raise

    def _estimate_cost(self, progress: _Progress, worker: Worker, launch: Sample) -> None:
        """Learn what a repetition costs, and drop a job that is past the cut-off."""
        cutoff = self._protocol_of(progress).cutoff_ms or math.inf
        progress.cost = repetition_seconds(launch)
        on_gpu = runs_on_gpu(progress.job)
        hopeless = max(cutoff, min(SETTLED_MS, cutoff + _GPU_FIRST_LAUNCH_MS) if on_gpu else SETTLED_MS)
        if self.protocol.warms_up and launch["time_ms"] < min(hopeless, 10 * SETTLED_MS):
            started = time.perf_counter()
            again = self._sample(progress, worker, 0, 1, checked=False)[0]
            progress.cost = repetition_seconds(again)
            if self.protocol.cold_cache:
                progress.cost = time.perf_counter() - started
            launch = min(launch, again, key=lambda sample: sample["time_ms"])
        if launch["time_ms"] > cutoff:
            progress.keep([launch], self._process)
            progress.measurement.complete = False
            progress.finished = True


def _crowding() -> float | None:
    """Other tasks that want a core at this instant, for each core. Ask while our workers are idle."""
    with suppress(OSError):  # only Linux tells
        runnable = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
        return max(0, runnable - 1) / (os.cpu_count() or 1)
    return None
