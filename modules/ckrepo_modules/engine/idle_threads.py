"""Waits for a worker's other threads. A pool such as BLAS's spins after its work, and would slow the next runner."""

import os
import threading
import time
from contextlib import suppress

from ckrepo import timer

_LONGEST_SPIN_SECONDS = 0.3
_THREADS = "/proc/self/task"  # only Linux has it

_restless: set[str] = set()  # threads that outlasted a wait and have not been seen asleep since


def wait_for_idle_threads() -> None:
    """A thread that never rests, as a driver's may not, is waited for only once."""
    deadline = time.monotonic() + _LONGEST_SPIN_SECONDS
    with timer("wait for idle threads"):
        while True:
            running = running_threads()
            _restless.intersection_update(running)
            if time.monotonic() > deadline:
                _restless.update(running)
            if running <= _restless:
                return
            time.sleep(0.0003)


def running_threads() -> set[str]:
    running = set()
    for thread in os.listdir(_THREADS) if os.path.isdir(_THREADS) else ():  # noqa: PTH112, PTH208 (twice as quick)
        with suppress(OSError), open(f"{_THREADS}/{thread}/stat", "rb", 0) as status:  # noqa: PTH123
            if status.read().rpartition(b") ")[2].startswith(b"R"):
                running.add(thread)
    return running - {str(threading.get_native_id())}
