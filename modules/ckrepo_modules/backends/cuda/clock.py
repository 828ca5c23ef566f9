"""Times launches by the GPU's own clock, so that the host's pace between them is left out."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any

import numpy as np

from ckrepo_modules.backends.cuda.driver import call, cu
from ckrepo_modules.backends.cuda.launch import Launch

# The gate's limit lets a function go on that waits for the GPU itself.
SOURCE = """
extern "C" __global__ void gate(volatile int* is_open, unsigned long long most_ns) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (!*is_open && now - start < most_ns);
}
extern "C" __global__ void nothing() {}"""
_GATE_NS, _GATE_NS_FOR_EACH = 5_000_000, 500_000
_PROBES = 3


class Clock:
    """A kernel holds the GPU while the launches are queued, each between two events. They then run back to back.

    Two events add some microseconds to whatever lies between them. That is measured on empty kernels, and taken off.
    """

    def __init__(self, context: Any, gate: Any, nothing: Any) -> None:
        self._context, self._gate, self._nothing = context, gate, nothing
        self._side = call(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._events: list[list[Any]] = []
        self._address = int(call(cu.cuMemHostAlloc(4, cu.CU_MEMHOSTALLOC_DEVICEMAP)))
        self._is_open = ctypes.c_int.from_address(self._address)

    def time(
        self, launch: Callable[[], Any], count: int, before: Callable[[], None], *, all_streams: bool
    ) -> list[float]:
        """Milliseconds for each launch."""
        probes = [[0], [0, 0], *[[self._side]] * all_streams] * _PROBES  # the streams of their empty kernels
        while len(self._events) < len(probes) + count:
            self._events.append([call(cu.cuEventCreate(0)) for _ in range(4)])
        used = self._events[: len(probes) + count]
        with self._held(count):
            for events, streams in zip(used, probes, strict=False):
                with self._between(events, all_streams):
                    for stream in streams:
                        call(cu.cuLaunchKernel(self._nothing, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0))
            for events in used[len(probes) :]:
                before()
                with self._between(events, all_streams):
                    launch()
        call(cu.cuCtxSynchronize())
        kinds = len(probes) // _PROBES
        spans = [_elapsed(*events[1:3]) for events in used]
        one, two = (median(spans[kind : len(probes) : kinds]) for kind in (0, 1))
        # What an empty kernel takes. On one stream, half of that is the pause between two, which profilers omit.
        empty = min(max(two - one, 1e-6), one) / (1 if all_streams else 2)
        times = [max(span - one, 0) + empty for span in spans[len(probes) :]]
        if not all_streams:
            return times
        # The outer events see every stream, but read short for the default one.
        spans = [_elapsed(events[0], events[3]) for events in used]
        on_the_side = median(spans[2 : len(probes) : kinds])
        return [max(time, span - on_the_side + empty) for time, span in zip(times, spans[len(probes) :], strict=True)]

    @contextmanager
    def _between(self, events: list[Any], all_streams: bool) -> Iterator[None]:
        outer_start, start, end, outer_end = events
        if all_streams:
            call(cu.cuEventRecord(outer_start, 0))
            call(cu.cuCtxWaitEvent(self._context, outer_start))
        call(cu.cuEventRecord(start, 0))
        yield
        call(cu.cuEventRecord(end, 0))
        if all_streams:
            call(cu.cuCtxRecordEvent(self._context, outer_end))
            call(cu.cuStreamWaitEvent(0, outer_end, 0))

    @contextmanager
    def _held(self, count: int) -> Iterator[None]:
        self._is_open.value = 0
        Launch(self._gate, [1], [1], 0, [np.uint64(self._address), np.uint64(_GATE_NS + count * _GATE_NS_FOR_EACH)])()
        try:
            yield
        finally:
            self._is_open.value = 1


def _elapsed(start: Any, end: Any) -> float:
    return float(call(cu.cuEventElapsedTime(start, end)))
