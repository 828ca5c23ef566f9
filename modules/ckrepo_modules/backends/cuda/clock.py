"""Times launches by the GPU's own clock, so that the host's pace between them is left out."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any

import numpy as np

from ckrepo_modules.backends.cuda.driver import call, cu
from ckrepo_modules.backends.cuda.launch import Launch

# The limit lets a function go on that waits for the GPU itself.
GATE = """
extern "C" __global__ void gate(volatile int* is_open, unsigned long long most_ns) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (!*is_open && now - start < most_ns);
}"""
_GATE_NS, _GATE_NS_FOR_EACH = 5_000_000, 500_000
_EMPTY_PAIRS = 5


class Clock:
    """A kernel holds the GPU while the launches are queued, each between two events. They then run back to back."""

    def __init__(self, context: Any, gate: Any) -> None:
        self._context, self._gate = context, gate
        self._events: list[Any] = []
        self._address = int(call(cu.cuMemHostAlloc(4, cu.CU_MEMHOSTALLOC_DEVICEMAP)))
        self._is_open = ctypes.c_int.from_address(self._address)

    def time(
        self, launch: Callable[[], Any], count: int, before: Callable[[], None], *, all_streams: bool
    ) -> list[float]:
        """Milliseconds for each launch."""
        while len(self._events) < 2 * (count + _EMPTY_PAIRS):
            self._events.append(call(cu.cuEventCreate(0)))
        pairs = list(zip(self._events[::2], self._events[1::2], strict=True))[: count + _EMPTY_PAIRS]
        with self._held(count):
            for place, (start, end) in enumerate(pairs):
                if is_timed := place >= _EMPTY_PAIRS:
                    before()
                call(cu.cuEventRecord(start, 0))
                if all_streams:
                    call(cu.cuCtxWaitEvent(self._context, start))
                if is_timed:
                    launch()
                if all_streams:
                    call(cu.cuCtxRecordEvent(self._context, end))
                    call(cu.cuStreamWaitEvent(0, end, 0))
                else:
                    call(cu.cuEventRecord(end, 0))
        call(cu.cuCtxSynchronize())
        spans = [float(call(cu.cuEventElapsedTime(start, end))) for start, end in pairs]
        # Two events lie a few microseconds apart with nothing between them, which is no part of a kernel's time.
        gap = median(spans[:_EMPTY_PAIRS])
        return [max(span - gap, 1e-6) for span in spans[_EMPTY_PAIRS:]]

    @contextmanager
    def _held(self, count: int) -> Iterator[None]:
        self._is_open.value = 0
        Launch(self._gate, [1], [1], 0, [np.uint64(self._address), np.uint64(_GATE_NS + count * _GATE_NS_FOR_EACH)])()
        try:
            yield
        finally:
            self._is_open.value = 1
