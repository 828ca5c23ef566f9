"""Builds ahead, in processes of their own, into the cache that the measuring worker then reads."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from ckrepo_modules.device.description import Device, usable_cores
from ckrepo_modules.device.worker import PointFailure
from ckrepo_modules.engine.worker_pool import WorkerPool, order_for, session_in
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.limits import skip_reason
from ckrepo_modules.program.runner import build_path, runner_of

if TYPE_CHECKING:
    from ckrepo_modules.engine.session import Session

MOST_BUILDERS = 16  # each holds a context on the device, which on a GPU takes about half a gigabyte
_GPU_BYTES_FOR_EACH = 2 << 30

Build = Future[dict[str, Any] | PointFailure]  # the runner's report, or why there is none


def builders_for(device: Device) -> int:
    """Beside a GPU one core is left to the process that measures."""
    if device.type == "cpu":
        return min(MOST_BUILDERS, usable_cores())
    return max(1, min(MOST_BUILDERS, usable_cores() - 1, device.facts["global_mem_size"] // _GPU_BYTES_FOR_EACH))


def needs_build(job: Job) -> bool:
    build_id = None if skip_reason(job) else runner_of(job).build_id(job)
    return bool(build_id and not build_path(build_id).exists())


class BuildPool:
    """A process starts only when a build finds all the others busy."""

    def __init__(self, device: Device, *, takes_idle: bool = False) -> None:
        """The idle worker may have a device open and torch imported, so it is usually left for measuring."""
        self.size, self._takes_idle = builders_for(device), takes_idle
        self._threads = ThreadPoolExecutor(self.size, "build")
        self._pools = [WorkerPool(device, measures=False, takes_idle=takes_idle) for _ in range(self.size)]
        self._free: queue.LifoQueue[WorkerPool] = queue.LifoQueue()
        for workers in self._pools:
            self._free.put(workers)
        self._builds: dict[str, Build] = {}
        self._lock = threading.Lock()

    def submit(self, job: Job, timeout: float) -> Build:
        """Jobs that come to the same binary share one build."""
        if (build_id := runner_of(job).build_id(job)) is None:
            nothing: Build = Future()
            nothing.set_result({})
            return nothing
        with self._lock:
            if build_id not in self._builds or self._builds[build_id].cancelled():
                self._builds[build_id] = self._start(job, timeout, lambda session: session.build(order_for(job)))
            return self._builds[build_id]

    def inspect(self, job: Job, timeout: float, show: str | None) -> Build:
        """The job's own report. That of `submit` may be another job's, which launches the same binary otherwise."""
        return self._start(job, timeout, lambda session: session.inspect(order_for(job), show))

    def _start(self, job: Job, timeout: float, request: Callable[["Session"], dict[str, Any]]) -> Build:
        def in_a_builder() -> dict[str, Any] | PointFailure:
            workers = self._free.get()
            try:
                return request(session_in(workers.worker(0, job.program), timeout))
            except PointFailure as failure:
                return failure
            finally:
                self._free.put(workers)

        return self._threads.submit(in_a_builder)

    def failure_of(self, job: Job) -> PointFailure | None:
        """Why the job's build failed, if it was submitted. This waits for it."""
        build = self._builds.get(runner_of(job).build_id(job) or "") if self._builds else None
        outcome = build.result() if build and not build.cancelled() else None
        return outcome if isinstance(outcome, PointFailure) else None

    def close(self) -> None:
        """A pool that took the idle worker leaves one for the next action, unless a build has to be cut short."""
        if not (self._takes_idle and self._free.qsize() == self.size):
            for workers in self._pools:
                workers.abort()
        self._threads.shutdown(cancel_futures=True)
        for workers in self._pools:
            workers.close()
