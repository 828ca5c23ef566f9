"""The worker processes that take turns on one device."""

import signal
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, cast

from ckrepo import CkError, timer
from ckrepo_modules.common.digests import PICKLED, digest_of
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.idle_worker import leave_worker
from ckrepo_modules.device.selection import worker_for
from ckrepo_modules.device.worker import PointFailure, Worker
from ckrepo_modules.engine.protocol import Order
from ckrepo_modules.program.description.model import Job, Program
from ckrepo_modules.program.runner import backend_of, runner_of

if TYPE_CHECKING:
    from ckrepo_modules.engine.session import Session

START_SECONDS = 300
# After numpy loads, its threads spin for 0.1 s, on the cores that the other workers need to start.
_NO_SPINNING = {"OPENBLAS_THREAD_TIMEOUT": "4"}

_Key = tuple[int, str]  # a worker's index, and the Python code that it holds


class _Proxy:
    def __init__(self, worker: Worker, timeout: float) -> None:
        self._worker, self._timeout = worker, timeout

    def __getattr__(self, method: str) -> Any:
        return partial(self._worker.call, method, timeout=self._timeout)


def session_in(worker: Worker, timeout: float) -> "Session":
    """The worker's session, whose methods then run there, each within this time."""
    return cast("Session", _Proxy(worker, timeout))


def order_for(job: Job) -> Order:
    return Order(id(job.program), job.variant.name, job.problem, job.tuning)


@lru_cache(maxsize=128)
def python_code(program: Program) -> str:
    """Two revisions of a module cannot be imported side by side, so programs share a worker only if these agree."""
    if not any(name.endswith((".py", PICKLED)) for name in program.files):
        return ""
    names = [name for name in program.files if name.endswith(".py") or name in program.shared_files]
    return digest_of({name: program.digests[name] for name in names})


class WorkerPool:
    """A worker is replaced when it dies. All but the one in use are paused, as their idle threads would spin."""

    def __init__(self, device: Device, *, measures: bool = True, takes_idle: bool = True) -> None:
        self.device, self._takes_idle = device, takes_idle
        self._backends = list(device.backends) if measures else []  # a builder opens only what its runner needs
        self._workers: dict[_Key, Worker] = {}
        self._programs: dict[Worker, set[Program]] = {}  # those that each has been sent
        self._running: set[Worker] = set()
        self._variables: dict[str, str] = {}
        self._imports: list[str] = []
        self._aborted = False

    def start(self, count: int, jobs: Collection[Job], *, times_the_host: bool = True) -> None:
        """Start the workers side by side, so that none is starting while another times."""
        self._variables = {} if times_the_host else _NO_SPINNING
        self._backends = sorted({backend_of(job) for job in jobs})  # opening another takes time, and a GPU's memory
        imports = (name for job in jobs for name in (*runner_of(job).imports, job.program.spec.library))
        self._imports = sorted(set(filter(None, imports)))
        keys = {(index, python_code(job.program)) for job in jobs for index in range(count)}
        self._start(sorted(key for key in keys if not self._is_alive(key)), must_open=False)

    def worker(self, index: int, program: Program) -> Worker:
        key = index, python_code(program)
        if not self._is_alive(key):
            self._start([key], must_open=True)
        self._switch_to(worker := self._workers[key])
        if program not in self._programs[worker]:
            session_in(worker, START_SECONDS).add_program(id(program), program)
            self._programs[worker].add(program)
        return worker

    def _switch_to(self, worker: Worker) -> None:
        for other in self._running - {worker}:
            other.signal(signal.SIGSTOP)
        if worker not in self._running:
            worker.signal(signal.SIGCONT)
        self._running = {worker}

    def _is_alive(self, key: _Key) -> bool:
        return key in self._workers and self._workers[key].alive

    def _start(self, keys: list[_Key], *, must_open: bool) -> None:
        if self._aborted:
            raise CkError("the measurement was stopped")
        if not keys:
            return
        with timer("start worker"):
            for key in keys:
                self._stop(key)
                self._workers[key] = worker = worker_for(
                    self.device.backends, self._variables if key[0] else {}, new=not self._takes_idle
                )
                self._programs[worker] = set()
                self._running.add(worker)
                if self._aborted:  # from another thread, just now
                    worker.signal(signal.SIGKILL)
                worker.send("=ckrepo_modules.engine.session:Session", self.device, self._backends, self._imports)
            for key in keys:
                try:
                    self._workers[key].receive(START_SECONDS)
                except CkError as error:
                    self._stop(key)
                    if must_open:
                        self._start_alone(key, error)

    def _start_alone(self, key: _Key, error: CkError) -> None:
        """A GPU in exclusive mode, or one short of memory, takes a single process at a time."""
        if not self._workers:
            raise CkError(f"a worker process failed to start: {error}") from error
        for other in list(self._workers):
            self._stop(other)
        self._start([key], must_open=True)

    def release(self, index: int) -> None:
        """Have the workers at an index free their arrays."""
        for key, worker in list(self._workers.items()):
            if key[0] == index and worker.alive:
                self._switch_to(worker)
                with suppress(PointFailure):
                    session_in(worker, START_SECONDS).release()

    def stop(self, index: int) -> None:
        for key in [key for key in self._workers if key[0] == index]:
            self._stop(key)

    def _stop(self, key: _Key) -> None:
        if worker := self._workers.pop(key, None):
            del self._programs[worker]
            self._running.discard(worker)
            worker.close()

    def abort(self) -> None:
        """End the workers now, from any thread."""
        self._aborted = True
        for worker in list(self._workers.values()):
            worker.signal(signal.SIGKILL)

    def close(self) -> None:
        """The first worker is kept for the next action."""
        with timer("stop worker"):
            kept = self._workers.pop(min(self._workers)) if self._workers and not self._aborted else None
            for worker in self._workers.values():
                worker.signal(signal.SIGKILL)
            for key in list(self._workers):
                self._stop(key)
            if kept:
                kept.signal(signal.SIGCONT)
                leave_worker(kept)
