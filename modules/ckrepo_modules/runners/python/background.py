"""Waits for what a Python function has left running, so that the clock covers all of its work."""

import os
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ckrepo_modules.engine.idle_threads import running_threads

_GRACE_SECONDS = 0.25
_BUSY_SECONDS = 1e-4  # of processor time; a pool's thread takes less to put a finished task away
_PLAIN = (np.ndarray, np.generic, int, float, type(None))


def finished(result: Any) -> Any:
    """The result once it is there. A future, or an array that is computed on demand, gives way to its value."""
    if isinstance(result, _PLAIN):
        return result
    if isinstance(result, Future):
        return finished(result.result())
    if isinstance(result, Mapping):
        return {name: finished(item) for name, item in result.items()}
    if hasattr(result, "block_until_ready"):
        return result.block_until_ready()
    if isinstance(result, list | tuple) and result and not isinstance(result[0], _PLAIN):
        return list(map(finished, result))
    with suppress(TypeError, ValueError, RuntimeError):  # one on a GPU refuses, and `wait_for_gpus` covers it
        return np.asarray(result) if hasattr(result, "__array__") and not getattr(result, "is_cuda", False) else result
    return result


def gpu_waits() -> list[Any]:
    """For each library that has opened a GPU in this process, the function that waits for all its streams."""
    torch, cupy, jax = map(sys.modules.get, ("torch", "cupy", "jax"))
    waits = [torch.cuda.synchronize] if torch and torch.cuda.is_initialized() else []
    waits += [cupy.cuda.runtime.deviceSynchronize] if cupy and cupy.get_default_memory_pool().total_bytes() else []
    return waits + ([jax.effects_barrier] if jax and jax.default_backend() != "cpu" else [])


class Background:
    """Threads and child processes. Those that outlast a function's first call for long are taken for its pools."""

    def __init__(self) -> None:
        self._ours = set(threading.enumerate())  # from before the function was loaded
        self._threads: set[threading.Thread] = set()
        self._children: set[int] = set()
        self._is_first = True

    def note(self) -> None:
        """Call it before the function."""
        self._threads, self._children = set(threading.enumerate()), _children()

    def wait(self) -> int | None:
        """When the last of the work ended, by `perf_counter_ns`; None if there was none."""
        deadline, self._is_first = time.monotonic() + _GRACE_SECONDS if self._is_first else None, False
        ended = None
        while deadline is None or time.monotonic() < deadline:
            threads, children = set(threading.enumerate()) - self._threads, _children() - self._children
            if threads:
                threads.pop().join(deadline and max(0, deadline - time.monotonic()))
            elif children:
                time.sleep(_BUSY_SECONDS)
            elif not self._pools_are_busy():
                break
            ended = time.perf_counter_ns()
        else:
            self._ours |= {thread for thread in threading.enumerate() if str(thread.native_id) in running_threads()}
        return ended

    def _pools_are_busy(self) -> bool:
        """Whether a lasting Python thread works on, once it is let at the interpreter."""
        if not (pools := [thread for thread in threading.enumerate() if thread not in self._ours]):
            return False
        with suppress(OSError):  # one has just ended
            clocks = [
                time.pthread_getcpuclockid(thread.ident) for thread in pools if thread.ident and thread.is_alive()
            ]
            before = sum(map(time.clock_gettime, clocks))
            time.sleep(_BUSY_SECONDS)
            runnable = running_threads().intersection(str(thread.native_id) for thread in pools)
            return bool(runnable) or sum(map(time.clock_gettime, clocks)) - before > _BUSY_SECONDS
        return True


def _children() -> set[int]:
    """Those that have not ended."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:  # the usual case, and far quicker than the search below
        return set()
    living = set()
    for listing in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                if os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
                    living.add(child)
    return living
