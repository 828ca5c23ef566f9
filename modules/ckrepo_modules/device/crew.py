"""The worker processes that take turns on one device."""

from contextlib import suppress

from ckrepo import CkError, timer
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.worker import PointFailure, Worker, leave_worker, take_worker

_START_SECONDS = 300


class Crew:
    """Each seat has one worker, which is replaced when it dies. A new one imports the module `preload`."""

    def __init__(self, device: Device, preload: str) -> None:
        self.device = device
        self._seats: dict[int, Worker] = {}
        self._aborted = False
        self._preload = preload

    def hire(self, seats: int) -> None:
        """Start the workers side by side, so that none is starting while another times."""
        self._start([seat for seat in range(seats) if not self._is_taken(seat)], must_open=False)

    def worker(self, seat: int) -> Worker:
        if not self._is_taken(seat):
            self._start([seat], must_open=True)
        return self._seats[seat]

    def _is_taken(self, seat: int) -> bool:
        return seat in self._seats and self._seats[seat].alive

    def _start(self, seats: list[int], *, must_open: bool) -> None:
        if self._aborted:
            raise CkError("the measurement was stopped")
        if not seats:
            return
        with timer("start worker"):
            for seat in seats:
                self.dismiss(seat)
                self._seats[seat] = take_worker()
                if self._aborted:  # from another thread, just now
                    self._seats[seat].kill()
                self._seats[seat].send("ckrepo_modules.device.serving:get_ready", self.device, self._preload)
            for seat in seats:
                try:
                    self._seats[seat].receive(_START_SECONDS)
                except CkError as error:
                    self.dismiss(seat)
                    if must_open:
                        self._start_alone(seat, error)

    def _start_alone(self, seat: int, error: CkError) -> None:
        """A GPU in exclusive mode, or one short of memory, takes a single process at a time."""
        if not self._seats:
            raise CkError(f"a worker process failed to start: {error}") from error
        for other in list(self._seats):
            self.dismiss(other)
        self._start([seat], must_open=True)

    def tell(self, seat: int, function: str) -> None:
        """Call a function in a worker, if it is still there."""
        if self._is_taken(seat):
            with suppress(PointFailure):
                self._seats[seat].call(function, timeout=_START_SECONDS)

    def dismiss(self, seat: int) -> None:
        if worker := self._seats.pop(seat, None):
            worker.close()

    def abort(self) -> None:
        """End the workers now, from any thread."""
        self._aborted = True
        for worker in list(self._seats.values()):
            worker.kill()

    def close(self) -> None:
        with timer("stop worker"):
            first = None if self._aborted else self._seats.pop(0, None)
            for worker in self._seats.values():
                worker.kill()
            for seat in list(self._seats):
                self.dismiss(seat)
            if first:
                leave_worker(first)
