"""The steps of measuring, as a worker does them. A job is known by its number in the batch."""

import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ckrepo import CkError
from ckrepo_modules.common.user_code import UserCodeError
from ckrepo_modules.device.backend import find_backend
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.worker_main import begin_step
from ckrepo_modules.engine import undeclared
from ckrepo_modules.engine.buffers import open_context
from ckrepo_modules.engine.ceilings import impossible_rate
from ckrepo_modules.engine.idle_threads import wait_for_idle_threads
from ckrepo_modules.engine.observer import find_observer
from ckrepo_modules.engine.protocol import (
    FIRST_LAUNCH,
    PREPARATION_SECONDS,
    PREPARING,
    SETTLED_MS,
    Admission,
    Order,
    Protocol,
)
from ckrepo_modules.engine.saved_outputs import save_arrays
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.draws import ONE_SIGN, checking_draws, plain_draws
from ckrepo_modules.program.data.expected import expected_outputs
from ckrepo_modules.program.data.libraries import import_library
from ckrepo_modules.program.data.store import Store, dataset_facts
from ckrepo_modules.program.description.model import Job, Problem, Program, SourceChangedError
from ckrepo_modules.program.runner import PointFailure, Sample, Trial, backend_of, runner_of, runs_on_gpu, runs_on_host

_RECHECK_SECONDS = 0.03
_QUICK_INPUT_SECONDS = 0.05
_MANY_OUTPUTS = 1 << 18
_CHECKING = "checking"
_NEW_INPUTS = (
    "correct on the first launch, but wrong after its inputs changed (does it keep something from an earlier run?)"
)
_ONE_SIGN = "correct on random inputs, but wrong when all have the same sign (does a maximum or minimum start from 0?)"
_SPARSE_INPUTS = "correct on random inputs, but wrong when a few elements dominate, such as the first and last"


@dataclass
class _Admitted:
    data: JobData
    protocol: Protocol
    is_prepared: bool = False  # not where another process has verified it
    draws: list[JobData] | None = None  # its other inputs; None if not yet worked out
    trial: Trial = field(init=False)


def _import_while_waking(libraries: Sequence[str], device: Device) -> None:
    """A GPU is slow to enter only the first time, and Python is free meanwhile. What fails here fails again later."""

    def wake(backend: str) -> None:
        with find_backend(backend).entered(device):
            pass

    with ThreadPoolExecutor(1) as thread:
        for backend in device.backends:
            thread.submit(wake, backend)
        for name in libraries:
            with suppress(Exception):
                import_library(name)


class Session:
    """What one action keeps in one worker. It holds the arrays of one problem at a time."""

    def __init__(self, device: Device, backends: Sequence[str], imports: Sequence[str]) -> None:
        self._device = device
        self._programs: dict[int, Program] = {}
        self._store = Store()
        self._problem: object = None
        self._jobs: dict[int, _Admitted] = {}
        self._last_on_cores: str | None = None  # the runner that last timed on the host's cores
        self._may_be_changed = False
        self._path = list(sys.path)
        if imports:
            _import_while_waking(imports, device)
        for backend in backends:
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
        return dataset_facts(problem, self._store_for(problem))

    def build(self, order: Order) -> dict[str, Any]:
        job = self._job(order)
        return runner_of(job).build(job)

    def inspect(self, order: Order, show: str | None) -> dict[str, Any]:
        """The report of its build, with the built code of that kind."""
        job = self._job(order)
        runner_of(job).check_launches(job)
        report, text = self.build(order), show and runner_of(job).listing(job, show)
        return report | ({str(show): text} if text else {})

    def admit(self, number: int, order: Order, protocol: Protocol, first: bool, earlier: Admission | None) -> Admission:
        """Build a job and verify it. `first` starts a batch, and `earlier` is what another process found."""
        job = self._job(order)
        if first:
            self._jobs.clear()
        # The jobs of a batch stay together, even if a second program adds a parameter to the problem.
        data, runner = JobData(job, self._store_for(job.problem) if first else self._store), runner_of(job)
        self._jobs[number] = admitted = _Admitted(data, protocol)
        open_context(backend_of(job), self._device)  # here, since the first launch may have a short time limit
        runner.build(job)
        started, doubt = time.monotonic(), ""
        if not (earlier and earlier.passed):
            begin_step(PREPARING, max(PREPARATION_SECONDS, protocol.timeout))
            doubt = self._prepare(admitted)
        input_seconds = time.monotonic() - started
        if not (earlier and earlier.passed and earlier.input_seconds < _QUICK_INPUT_SECONDS):  # it wakes the parent
            begin_step(FIRST_LAUNCH, protocol.first_launch_limit + 2 * (earlier.input_seconds if earlier else 0))
        self._may_be_changed |= runner.may_change_worker(job)
        with self._running(number):
            admitted.trial = trial = runner.start(job, data)
            trial.passed = earlier and earlier.passed
            self._switch_to(job)
            if earlier and earlier.passed and earlier.verdict.sample["time_ms"] < SETTLED_MS:  # warm-ups follow
                trial.verify_again()
                return earlier
            verdict = trial.verify()
        if data.setup_ms:
            verdict.metrics["setup_ms"] = float(f"{sum(data.setup_ms.values()):.6g}")
        compiler = "" if earlier else runner.compiler(job)
        return Admission(verdict, compiler, trial.passed, input_seconds, doubt, trial.checks)

    def _prepare(self, admitted: _Admitted) -> str:
        """Make the inputs and the references, and say why they verify nothing. A failure here is the program's."""
        data, made = admitted.data, len(self._store)
        with undeclared.checked_reads(data.job):
            # A second reference would double the cost of a large problem, and a kernel seldom needs one.
            size = sum(one.values.size for one in expected_outputs(data).values())
            draws = checking_draws(data, plain=runs_on_host(data.job) or size < _MANY_OUTPUTS)
        if len(self._store) > made:
            self._last_on_cores = None  # the reference has used them since
        admitted.is_prepared = True
        admitted.draws, doubt = draws or (None, "")
        return doubt

    @contextmanager
    def _running(self, number: int) -> Iterator[_Admitted]:
        """What goes wrong in here is the point's failure."""
        admitted = self._jobs[number]
        with undeclared.checked_reads(admitted.data.job):
            try:
                yield admitted
            except SourceChangedError:
                raise
            except PointFailure:
                if admitted.protocol.save_outputs:
                    for data in (data for data in (admitted.data, *(admitted.draws or ())) if data.judged):
                        save_arrays(admitted.protocol.save_outputs, data.job, data.judged)
                raise
            except UserCodeError as error:
                raise PointFailure("crashed", str(error), error.log) from error
            except CkError as error:
                raise PointFailure("launch_failed", str(error)) from error

    def sample(self, number: int, warm_ups: int, count: int, checked: bool) -> list[Sample]:
        with self._running(number) as job:
            self._switch_to(job.data.job)
            take = job.trial.sample_and_check if checked else job.trial.sample
            samples = take(warm_ups + count, cold_cache=job.protocol.cold_cache)
            if checked and runs_on_gpu(job.data.job):
                samples[-1] = samples[-1] | open_context(backend_of(job.data.job), self._device).sensors()
        # A metric that comes once for each burst may have come with a warm-up.
        samples[warm_ups] = {name: value for sample in samples[: warm_ups + 1] for name, value in sample.items()}
        return samples[warm_ups:]

    def check_repeats(self, number: int) -> None:
        with self._running(number) as job:
            job.trial.check_repeats(_RECHECK_SECONDS)

    def observe(self, number: int, observer: str) -> dict[str, float]:
        with self._running(number) as job:
            metrics = find_observer(observer).observe(job.data.job, partial(job.trial.sample, cold_cache=False))
        return {name: float(value) for name, value in metrics.items()}

    def check_work(self, number: int, usual_ms: float) -> tuple[list[str], str]:
        """Verify a timed job on its other draws, and see that its time is credible.

        Returns the names of these checks, and the reason if the reference turns out to verify nothing.
        """
        if not self._jobs[number].is_prepared:  # this process replaces one that another job brought down
            begin_step(_CHECKING, max(PREPARATION_SECONDS, self._jobs[number].protocol.timeout))
            self._prepare(self._jobs[number])
        with self._running(number) as admitted:
            job, trial, limit = admitted.data.job, admitted.trial, admitted.protocol.timeout
            followed, doubt = False, ""
            if admitted.draws is None:
                begin_step(_CHECKING, max(PREPARATION_SECONDS, limit))
                followed = any(map(trial.follows_inputs, islice(plain_draws(admitted.data), 1)))
                admitted.draws, doubt = (not followed and checking_draws(admitted.data)) or ([], "")
            for data in admitted.draws:
                begin_step(_CHECKING, limit)
                try:
                    (trial if trial.load(data) else runner_of(job).start(job, data)).verify()
                except PointFailure as failure:
                    cause = _ONE_SIGN if data.draw == ONE_SIGN else _SPARSE_INPUTS if data.sparse else _NEW_INPUTS
                    raise PointFailure(failure.status, f"{cause}: {failure}", failure.log, failure.fatal) from failure
            begin_step(_CHECKING, max(PREPARATION_SECONDS, limit))
            trial.check_work(usual_ms)
            if trial.is_confined and (reason := impossible_rate(job, usual_ms)):
                raise PointFailure("wrong_result", reason)
        made = {
            "new inputs": followed or admitted.draws,
            "sparse inputs": any(data.sparse for data in admitted.draws),
            "rate": trial.is_confined and (job.variant.flops, job.variant.bytes) != (None, None),
        }
        return [check for check in made if made[check]], doubt

    def save_outputs(self, number: int, directory: Path) -> None:
        with self._running(number) as job:
            save_arrays(directory, job.data.job, job.trial.outputs())

    def release(self) -> None:
        """Free the arrays, since another process measures next."""
        self._jobs.clear()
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
        return not self._may_be_changed
