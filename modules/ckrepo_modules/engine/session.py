"""The steps of measuring, as a worker does them. A job is known by its number in the batch."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ckrepo import CkError
from ckrepo_modules.common.user_code import UserCodeError
from ckrepo_modules.device.description import HOST, Device
from ckrepo_modules.device.worker_main import begin_step
from ckrepo_modules.engine import undeclared
from ckrepo_modules.engine.buffers import open_context
from ckrepo_modules.engine.idle_threads import wait_for_idle_threads
from ckrepo_modules.engine.observer import find_observer
from ckrepo_modules.engine.protocol import FIRST_LAUNCH, PREPARATION_SECONDS, PREPARING, Admission, Order
from ckrepo_modules.program.data.arrays import JobData, Store, dataset_contents
from ckrepo_modules.program.data.expected import expected_outputs
from ckrepo_modules.program.description.model import Job, Problem, Program, SourceChangedError
from ckrepo_modules.program.runner import PointFailure, Sample, Trial, runner_of, runs_on_gpu

_RECHECK_SECONDS = 0.03


class Session:
    """What one action keeps in one worker. It holds the arrays of one problem at a time."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._programs: dict[int, Program] = {}
        self._store = Store()
        self._problem: object = None
        self._trials: dict[int, tuple[Job, Trial]] = {}
        self._last_on_cores: str | None = None  # the runner that last timed on the host's cores
        self._ran_user_code = False
        self._path = list(sys.path)
        for backend in (HOST, *device.backends):
            open_context(backend, device)

    def add_program(self, key: int, program: Program) -> None:
        self._programs[key] = program
        undeclared.watch(program)

    def _job(self, order: Order) -> Job:
        program = self._programs[order.program]
        return Job(program, program.variants[order.variant], order.problem, order.tuning, self._device)

    def _store_for(self, problem: Problem) -> Store:
        if problem.key != self._problem:
            self._store, self._problem = Store(), problem.key
        return self._store

    def dataset_facts(self, problem: Problem) -> dict[str, Any]:
        contents = dataset_contents(problem, self._store_for(problem))
        return {name: value for name, value in contents.items() if not isinstance(value, np.ndarray)}

    def build(self, order: Order) -> dict[str, Any]:
        job = self._job(order)
        return runner_of(job).build(job)

    def admit(
        self, number: int, order: Order, first: bool, launch_limit: float, earlier: Admission | None
    ) -> Admission:
        """Build a job and verify it. `first` starts a batch, and `earlier` is what another process found."""
        job, started = self._job(order), time.monotonic()
        if first:
            self._trials.clear()
        # The jobs of a batch stay together, even if a second program adds a parameter to the problem.
        data, runner = JobData(job, self._store_for(job.problem) if first else self._store), runner_of(job)
        runner.build(job)
        if not (earlier and earlier.passed):
            begin_step(PREPARING, PREPARATION_SECONDS)
            started = time.monotonic()
            self._prepare(data)
        input_seconds = time.monotonic() - started
        begin_step(FIRST_LAUNCH, launch_limit + 2 * (earlier.input_seconds if earlier else 0))
        self._ran_user_code |= job.variant.runner not in ("opencl", "command")
        with self._failures_of(job):
            trial = runner.start(job, data)
            trial.passed, self._trials[number] = earlier and earlier.passed, (job, trial)
            self._switch_to(job)
            verdict = trial.verify()
        return Admission(verdict, "" if earlier else runner.compiler(job), trial.passed, input_seconds)

    def _prepare(self, data: JobData) -> None:
        """Make the inputs and the reference. A failure here is the program's, not one point's."""
        made = len(self._store)
        with undeclared.checked_imports(data.job):
            expected_outputs(data)
        if len(self._store) > made:
            self._last_on_cores = None  # the reference has used them since

    @contextmanager
    def _failures_of(self, job: Job) -> Iterator[None]:
        with undeclared.checked_imports(job):
            try:
                yield
            except (PointFailure, SourceChangedError):
                raise
            except UserCodeError as error:
                raise PointFailure("crashed", str(error), error.log) from error
            except CkError as error:
                raise PointFailure("launch_failed", str(error)) from error

    def sample(self, number: int, warm_ups: int, count: int, cold_cache: bool) -> list[Sample]:
        job, trial = self._trials[number]
        with self._failures_of(job):
            self._switch_to(job)
            samples = trial.sample(warm_ups + count, cold_cache=cold_cache)
        # A metric that comes once for each burst may have come with a warm-up.
        samples[warm_ups] = {name: value for sample in samples[: warm_ups + 1] for name, value in sample.items()}
        return samples[warm_ups:]

    def check_repeats(self, number: int) -> None:
        job, trial = self._trials[number]
        with self._failures_of(job):
            trial.check_repeats(_RECHECK_SECONDS)

    def observe(self, number: int, observer: str) -> dict[str, float]:
        job, trial = self._trials[number]
        with self._failures_of(job):
            metrics = find_observer(observer).observe(job, lambda count: trial.sample(count, cold_cache=False))
        return {name: float(value) for name, value in metrics.items()}

    def save_outputs(self, number: int, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file, **self._trials[number][1].outputs())

    def release(self) -> None:
        """Free the arrays, since another process measures next."""
        self._trials.clear()
        self._store, self._problem = Store(), None

    def _switch_to(self, job: Job) -> None:
        """Wait for another runner's threads. Work on a GPU neither leaves a pool spinning nor minds one."""
        if not runs_on_gpu(job) and job.variant.runner != self._last_on_cores:
            wait_for_idle_threads()
            self._last_on_cores = job.variant.runner

    def close(self) -> bool:
        """Whether the process is as good as new. A Python variant may have changed it in ways that cannot be seen."""
        self.release()
        undeclared.stop_watching()
        sys.path[:] = self._path
        return not self._ran_user_code
