"""Measures a batch of jobs on one problem, interleaved, so that drift falls on all of them alike."""

import math
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ckrepo import CkError
from ckrepo.timers import Timers
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.statistics import noise
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.worker import PointFailure, Worker
from ckrepo_modules.engine.protocol import Measurement, Protocol
from ckrepo_modules.engine.stopping_rule import crowding, is_settled, is_steady
from ckrepo_modules.engine.worker_pool import WorkerPool
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.limits import skip_reason
from ckrepo_modules.program.runner import Sample, Verdict, runs_on_gpu

SERVING = "ckrepo_modules.engine.session"
PREPARATION_SECONDS = 1800  # a float64 reference can take far longer than any kernel

_SETTLED_MS = 20.0  # in a launch this long, cold caches and clocks no longer show
_GPU_FIRST_LAUNCH_MS = 1.0  # more than being the first adds to a launch on a GPU
_WARM_UP_SECONDS = 0.01
_MOST_WARM_UPS = 20
_RECHECK_SECONDS = 0.03
_ROUNDS = 10
_PAIRED_ROUNDS = 50
_LONGEST_TURN_SECONDS = 0.5


class _Entrant:
    """One job's progress."""

    def __init__(self, number: int, job: Job, device: Device) -> None:
        self.number, self.job = number, job
        self.measurement = Measurement(device)
        self.timers = Timers()
        self.cost: float | None = None  # seconds for a repetition
        self.ready_in: Worker | None = None
        self.finished = False

    def ask(self, worker: Worker, step: str, *arguments: Any, timeout: float) -> Any:
        try:
            return worker.call(f"{SERVING}:{step}", self.number, *arguments, timeout=timeout)
        finally:
            self.timers.merge(worker.timer_rows)

    def keep(self, samples: list[Sample], process: int) -> None:
        held = self.measurement
        for sample in samples:
            for name in sample:
                if name in held.samples or not held.processes:
                    held.samples.setdefault(name, []).append(sample[name])
            held.processes.append(process)

    def fail(self, failure: PointFailure) -> None:
        complete = self.measurement.complete
        self.measurement = Measurement(
            self.measurement.device, failure.status, str(failure), failure.log, complete=complete
        )
        self.finished = True

    @property
    def noise(self) -> float:
        reach = noise(self.measurement.samples["time_ms"], self.measurement.processes)
        return math.inf if reach is None else reach


class Batch:
    """`failed_builds` gives, by place in `jobs`, the builds that are known to fail."""

    def __init__(
        self,
        jobs: Sequence[Job],
        protocol: Protocol,
        workers: WorkerPool,
        device: Device,
        failed_builds: Mapping[int, PointFailure],
    ) -> None:
        self.protocol, self.workers = protocol, workers
        self.waiting = [_Entrant(number, job, device) for number, job in enumerate(jobs)]
        self.process_numbers: dict[int, int] = {}
        self._shuffler = random.Random()
        for entrant in self.waiting:
            if reason := skip_reason(entrant.job):
                entrant.fail(PointFailure("skipped", reason))
            elif entrant.number in failed_builds:
                entrant.fail(failed_builds[entrant.number])

    def measure(self) -> Iterator[tuple[int, Measurement]]:
        """Each job's place and its measurement, as soon as that is final."""
        started = time.monotonic()
        yield from self._hand_over()
        self.workers.start(self.protocol.processes if self.waiting else 0)
        turn = 0
        while self.waiting and (turn < self.protocol.processes or self._wants_more(time.monotonic() - started)):
            index = turn % self.protocol.processes
            if turn >= self.protocol.processes > 1:
                self.workers.stop(index)  # only a new process tells more of the noise between processes
            yield from self._take_turn(index, turn)
            self.workers.tell(index, f"{SERVING}:step_aside" if self.protocol.processes > 1 else f"{SERVING}:drop_jobs")
            others = crowding() if self.protocol.processes > 1 else None
            for entrant in self.waiting:
                entrant.ready_in = None
                entrant.measurement.crowding += [] if others is None else [others]
            turn += 1
        for entrant in self.waiting:
            entrant.finished = True
        yield from self._hand_over()

    def _wants_more(self, elapsed: float) -> bool:
        protocol, pair = self.protocol, self._pair()
        noisy = protocol.max_noise is not None and any(one.noise > protocol.max_noise for one in self.waiting)
        return elapsed < protocol.max_time and (noisy or (pair is not None and not is_settled(*pair, protocol.cases)))

    def _pair(self) -> tuple[Measurement, Measurement, float] | None:
        """The two sides and the threshold, if a verdict is wanted and both still stand."""
        if self.protocol.threshold is None or len(self.waiting) != 2:
            return None
        return self.waiting[0].measurement, self.waiting[1].measurement, self.protocol.threshold

    def _hand_over(self) -> Iterator[tuple[int, Measurement]]:
        finished = [entrant for entrant in self.waiting if entrant.finished]
        self.waiting = [entrant for entrant in self.waiting if not entrant.finished]
        for entrant in finished:
            held = entrant.measurement
            held.samples = {name: values for name, values in held.samples.items() if len(values) == len(held.processes)}
            held.timers = entrant.timers.rows()
            yield entrant.number, held

    def _take_turn(self, index: int, turn: int) -> Iterator[tuple[int, Measurement]]:
        """One process verifies each job, then samples them in rounds."""
        # Whichever gets its memory first can be some percent faster, so they take turns at that too.
        for entrant in self.waiting[:: -1 if turn % 2 else 1]:
            self._attempt(entrant, index, 0)
            yield from self._hand_over()
        counts = {entrant: self.protocol.samples_in(turn, entrant.cost or 0) for entrant in self.waiting}
        if self.protocol.paired:
            counts = dict.fromkeys(counts, min(counts.values(), default=0))
        rounds = 1 if len(counts) < 2 else _PAIRED_ROUNDS if self.protocol.paired else _ROUNDS
        rounds = max(
            [rounds, *(math.ceil(count * (one.cost or 0) / _LONGEST_TURN_SECONDS) for one, count in counts.items())]
        )
        rounds = min(rounds, max(counts.values(), default=0))
        deadline = time.monotonic() + self.protocol.max_time / (2 * self.protocol.processes)
        yield from self._sample_in_rounds(index, counts, rounds, first=True)
        while (pair := self._pair()) and time.monotonic() < deadline and not is_steady(*pair):
            yield from self._sample_in_rounds(index, counts, rounds, first=False)

    def _sample_in_rounds(
        self, index: int, counts: Mapping[_Entrant, int], rounds: int, *, first: bool
    ) -> Iterator[tuple[int, Measurement]]:
        """The order is random, since a fixed one can fall into step with the system's scheduler."""
        for round_ in range(rounds):
            for entrant in self._shuffler.sample(self.waiting, len(self.waiting)):
                if share := counts[entrant] * (round_ + 1) // rounds - counts[entrant] * round_ // rounds:
                    self._attempt(entrant, index, share, first=first and round_ == 0)
            yield from self._hand_over()

    def _attempt(self, entrant: _Entrant, index: int, count: int, *, first: bool = False) -> None:
        """Take samples, verifying first where this process has not: it may have replaced one that crashed."""
        try:
            worker = self.workers.worker(index)
            process = self.process_numbers.setdefault(worker.number, len(self.process_numbers))
            if entrant.ready_in is not worker:
                self._admit(entrant, worker, process)
            if count and not entrant.finished:
                entrant.keep(self._sample(entrant, worker, self._warm_ups(entrant, first), count), process)
        except PointFailure as failure:
            entrant.fail(failure)

    def _warm_ups(self, entrant: _Entrant, first: bool) -> int:
        """Another job has just had the caches, so a short one leads with a repetition that does not count."""
        cost = entrant.cost or 0
        if cost * 1e3 > _SETTLED_MS:
            return 0
        return max(1, min(_MOST_WARM_UPS, int(_WARM_UP_SECONDS / max(cost, 1e-9)))) if first else 1

    def _sample(self, entrant: _Entrant, worker: Worker, warm_ups: int, count: int) -> list[Sample]:
        protocol = self.protocol
        samples: list[Sample] = entrant.ask(
            worker, "sample", warm_ups, count, protocol.cold_cache, timeout=protocol.timeout
        )
        return samples

    def _admit(self, entrant: _Entrant, worker: Worker, process: int) -> None:
        protocol, held = self.protocol, entrant.measurement
        held.compiler = entrant.ask(worker, "admit", entrant.job, timeout=protocol.timeout)
        try:
            entrant.ask(worker, "prepare", timeout=max(protocol.timeout, PREPARATION_SECONDS))
        except PointFailure as failure:
            raise CkError(f"making the inputs and the reference failed: {failure}") from failure
        verdict = self._verify(entrant, worker)
        entrant.ready_in = worker
        if entrant.cost is None:
            held.verified, held.metrics, held.printed = verdict.verified, verdict.metrics, worker.output
            if protocol.save_outputs:
                entrant.ask(
                    worker,
                    "save_outputs",
                    outputs_file(protocol.save_outputs, entrant.job),
                    timeout=PREPARATION_SECONDS,
                )
            self._estimate_cost(entrant, worker, verdict.sample, process)
            if not entrant.finished:
                entrant.ask(worker, "check_repeats", _RECHECK_SECONDS, timeout=protocol.timeout)

    def _verify(self, entrant: _Entrant, worker: Worker) -> Verdict:
        timeout, first = self.protocol.timeout, self.protocol.first_launch_timeout or math.inf
        try:
            verdict: Verdict = entrant.ask(worker, "verify", timeout=min(timeout, first))
        except PointFailure as failure:
            if failure.status == "timeout" and first < timeout:
                entrant.measurement.complete = False
                raise PointFailure("timeout", f"given up after {first:.3g} s, far behind the best") from failure
            raise
        return verdict

    def _estimate_cost(self, entrant: _Entrant, worker: Worker, launch: Sample, process: int) -> None:
        """Learn what a repetition costs, and drop a job that is past the cut-off."""
        cutoff = self.protocol.cutoff_ms or math.inf
        entrant.cost = launch.get("wall_ms", launch["time_ms"]) / 1e3
        on_gpu = runs_on_gpu(entrant.job)
        hopeless = max(cutoff, min(_SETTLED_MS, cutoff + _GPU_FIRST_LAUNCH_MS) if on_gpu else _SETTLED_MS)
        if launch["time_ms"] < min(hopeless, 10 * _SETTLED_MS):
            started = time.perf_counter()
            again = self._sample(entrant, worker, 0, 1)[0]
            entrant.cost = again.get("wall_ms", again["time_ms"]) / 1e3
            if self.protocol.cold_cache:
                entrant.cost = time.perf_counter() - started
            launch = min(launch, again, key=lambda sample: sample["time_ms"])
        if launch["time_ms"] > cutoff:
            entrant.keep([launch], process)
            entrant.measurement.complete = False
            entrant.finished = True


def outputs_file(directory: Path, job: Job) -> Path:
    dataset = [job.problem.dataset.name] if job.problem.dataset else []
    words = "-".join(
        [job.program.name, job.variant.name, *dataset, *(f"{key}={value}" for key, value in job.params.items())]
    )
    name = "".join(letter if letter.isalnum() or letter in "=._-" else "_" for letter in words)
    if name != words or len(name) > 200:
        name = f"{name[:200]}-{digest_of(words)[:8]}"
    return directory / f"{name}.npz"
