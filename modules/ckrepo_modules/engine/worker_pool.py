"""The worker processes that take turns on one device."""

from contextlib import suppress

from ckrepo import CkError, timer
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.worker import PointFailure, Worker, leave_worker, take_worker

_START_SECONDS = 300


class WorkerPool:
    """Each index has one worker, which is replaced when it dies. A new one imports the module `preload`."""

    def __init__(self, device: Device, preload: str) -> None:
        self.device = device
        self._workers: dict[int, Worker] = {}
        self._aborted = False
        self._preload = preload

    def start(self, indices: int) -> None:
        """Start the workers side by side, so that none is starting while another times."""
        self._start([index for index in range(indices) if not self._is_taken(index)], must_open=False)

    def worker(self, index: int) -> Worker:
        if not self._is_taken(index):
            self._start([index], must_open=True)
        return self._workers[index]

    def _is_taken(self, index: int) -> bool:
        return index in self._workers and self._workers[index].alive

    def _start(self, indices: list[int], *, must_open: bool) -> None:
        if self._aborted:
            raise CkError("the measurement was stopped")
        if not indices:
            return
        with timer("start worker"):
            for index in indices:
                self.stop(index)
                self._workers[index] = take_worker()
                if self._aborted:  # from another thread, just now
                    self._workers[index].kill()
                self._workers[index].send("ckrepo_modules.device.worker_main:get_ready", self.device, self._preload)
            for index in indices:
                try:
                    self._workers[index].receive(_START_SECONDS)
                except CkError as error:
                    self.stop(index)
                    if must_open:
                        self._start_alone(index, error)

    def _start_alone(self, index: int, error: CkError) -> None:
        """A GPU in exclusive mode, or one short of memory, takes a single process at a time."""
        if not self._workers:
            raise CkError(f"a worker process failed to start: {error}") from error
        for other in list(self._workers):
            self.stop(other)
        self._start([index], must_open=True)

    def tell(self, index: int, function: str) -> None:
        """Call a function in a worker, if it is still there."""
        if self._is_taken(index):
            with suppress(PointFailure):
                self._workers[index].call(function, timeout=_START_SECONDS)

    def stop(self, index: int) -> None:
        if worker := self._workers.pop(index, None):
            worker.close()

    def abort(self) -> None:
        """End the workers now, from any thread."""
        self._aborted = True
        for worker in list(self._workers.values()):
            worker.kill()

    def close(self) -> None:
        with timer("stop worker"):
            first = None if self._aborted else self._workers.pop(0, None)
            for worker in self._workers.values():
                worker.kill()
            for index in list(self._workers):
                self.stop(index)
            if first:
                leave_worker(first)
