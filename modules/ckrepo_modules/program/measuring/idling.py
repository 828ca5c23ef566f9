"""Waits for a worker's other threads. A pool such as BLAS's spins after its work, and would slow the next runner."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from ckrepo import timer

_LONGEST_SPIN_SECONDS = 0.3

_restless: set[str] = set()  # threads that outlasted a wait and have not been seen asleep since


def wait_for_idle_threads() -> None:
    """A thread that never rests, as a driver's may not, is waited for only once."""
    deadline = time.monotonic() + _LONGEST_SPIN_SECONDS
    with timer("wait for idle threads"):
        while True:
            running = _running_threads()
            _restless.intersection_update(running)
            if time.monotonic() > deadline:
                _restless.update(running)
            if running <= _restless:
                return
            time.sleep(0.001)


def _running_threads() -> set[str]:
    running = set()
    for path in Path("/proc/self/task").glob("*"):  # there is none outside Linux
        with suppress(OSError):  # it has just ended
            if (path / "stat").read_text().rpartition(") ")[2][0] == "R":
                running.add(path.name)
    return running - {str(threading.get_native_id())}
