"""An executor: one model of device, ready to build and measure jobs. This one is on this machine."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import cached_property
from itertools import islice
from types import TracebackType
from typing import Self

from ckrepo import CkError, timer
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.lock import hold_hardware
from ckrepo_modules.device.worker import PointFailure
from ckrepo_modules.engine.batch import Batch, measure_in_turns
from ckrepo_modules.engine.build_pool import Build, BuildPool, builders_for, needs_build
from ckrepo_modules.engine.protocol import PREPARATION_SECONDS, Measurement, Protocol
from ckrepo_modules.engine.worker_pool import WorkerPool, session_in
from ckrepo_modules.program.description.model import Job, Problem, Program
from ckrepo_modules.program.limits import skip_reason
from ckrepo_modules.program.runner import runner_of, runs_on_host

_WORTH_BUILDERS = 3  # fewer builds than this take less time than starting processes for them
BATCH_SIZE = 8  # jobs that finish together, and so the most that an interruption costs

Measured = tuple[Job, Measurement]


class Executor(ABC):
    """`devices` are interchangeable, and that many batches can be measured at once. Use it in a `with` block."""

    devices: list[Device]
    is_local = False

    @property
    def device(self) -> Device:
        return self.devices[0]

    @property
    def build_slots(self) -> int:
        """How many builds can run at once."""
        return sum(map(builders_for, self.devices))

    @abstractmethod
    def with_facts(self, program: Program, problem: Problem) -> Problem:
        """The problem with its dataset's facts, which expressions can name."""

    @abstractmethod
    def measure(self, batches: Iterable[Sequence[Job]], protocol: Protocol) -> Iterator[Measured]:
        """Each job with its measurement, as it finishes. The jobs of a batch share a problem, and are interleaved."""

    def prebuild(self, job: Job, timeout: float) -> Build | None:
        """Start a build in the background; None if this executor builds only as part of `measure`.

        Where the job runs on the CPU, wait for all builds before calling `measure`.
        """
        return None

    def get_ready(self, job: Job) -> None:
        """Open the device for measuring now. Among many builders that open it too, that takes far longer."""
        return

    def renew(self) -> None:
        """Have new processes take the next measurements, where that can be chosen."""
        return

    def stop_building(self) -> None:
        """End the builds that `prebuild` started, and forget them."""
        return

    @abstractmethod
    def close(self, *, abruptly: bool) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close(abruptly=error is not None and not isinstance(error, CkError))


class LocalExecutor(Executor):
    is_local = True

    def __init__(self, device: Device) -> None:
        self.devices = [device]
        self._workers = WorkerPool(device)

    @cached_property
    def _builders(self) -> BuildPool:
        return BuildPool(self.device)

    def with_facts(self, program: Program, problem: Problem) -> Problem:
        if problem.dataset is None:
            return problem
        try:
            facts = session_in(self._workers.worker(0, program), PREPARATION_SECONDS).dataset_facts(problem)
        except PointFailure as failure:
            raise CkError(f"loading the dataset {problem.dataset.name!r} failed: {failure}") from failure
        return replace(problem, facts=facts)

    def prebuild(self, job: Job, timeout: float) -> Build:
        return self._builders.submit(self._here(job), timeout)

    def get_ready(self, job: Job) -> None:
        self._workers.start(1, [job])

    def renew(self) -> None:
        self._workers.stop(0)

    def stop_building(self) -> None:
        builders, self._builders = self._builders, BuildPool(self.device)  # `measure` may be under way
        builders.close()

    def measure(self, batches: Iterable[Sequence[Job]], protocol: Protocol) -> Iterator[Measured]:
        batches = list(batches)
        on_host = any(runs_on_host(job) for batch in batches for job in batch)
        for group in _grouped(batches, BATCH_SIZE if protocol.processes > 1 and not protocol.paired else 1):
            jobs = {self._here(job): job for batch in group for job in batch}
            here = iter(jobs)
            with hold_hardware([self.device.slot, *("cpu" for job in jobs if runs_on_host(job))]):
                failed = self._build_together(list(jobs), protocol.timeout)
                own = [Batch(list(islice(here, len(batch))), protocol, self._workers, failed) for batch in group]
                for job, measurement in measure_in_turns(own, protocol, self._workers, times_the_host=on_host):
                    yield jobs[job], measurement

    def _here(self, job: Job) -> Job:
        return job if job.device is self.device else replace(job, device=self.device)

    def _build_together(self, jobs: list[Job], timeout: float) -> dict[Job, PointFailure]:
        valid = [job for job in jobs if not skip_reason(job)]
        unbuilt = {runner_of(job).build_id(job): job for job in valid if needs_build(job)}.values()
        with timer("build in parallel"):
            if len(unbuilt) >= _WORTH_BUILDERS and self.build_slots > 1:
                wait([self._builders.submit(job, timeout) for job in unbuilt])
            failures = {job: self._builders.failure_of(job) for job in valid}
        return {job: failure for job, failure in failures.items() if failure}

    def close(self, *, abruptly: bool) -> None:
        if abruptly:
            self._workers.abort()
        self._builders.close()
        self._workers.close()


def _grouped(batches: Iterable[Sequence[Job]], most_jobs: int) -> Iterator[list[Sequence[Job]]]:
    """Small batches share each process's turn, since changing processes costs more than a quick job."""
    group: list[Sequence[Job]] = []
    for batch in batches:
        if group and sum(map(len, group)) + len(batch) > most_jobs:
            yield group
            group = []
        group.append(batch)
    if group:
        yield group
