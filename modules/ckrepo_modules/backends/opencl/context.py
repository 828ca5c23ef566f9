"""An open OpenCL device."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl

from ckrepo.timers import active_timers
from ckrepo_modules.backends.checks import GROUP, SOURCE, DeviceChecks, bursts
from ckrepo_modules.backends.opencl.binaries import build_cached
from ckrepo_modules.backends.opencl.clock import ATTEMPTS, PAUSE_SECONDS, ClockCheck, spans_of
from ckrepo_modules.backends.opencl.devices import first_line, open_queue
from ckrepo_modules.backends.opencl.variables import driver_variables
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.device.backend import Device, Sample
from ckrepo_modules.device.description import HOST_CLOCK
from ckrepo_modules.device.probes import keep_probe
from ckrepo_modules.device.worker import PointFailure

_SMALL = 1 << 16
_MOST_QUEUED = 96  # commands held back at once; a driver's queue blocks when it is full

Launch = Callable[[], list[tuple[str, Any]]]  # it queues kernels, and returns their names and events


@cache
def _check_kernel(queue: Any, model: tuple[str, ...], name: str, macros: tuple[str, ...]) -> Any:
    build_id = digest_of(SOURCE, macros, model, driver_variables())
    return cl.Kernel(build_cached(queue, build_id, SOURCE, list(macros)).program, name)


class OpenClContext(DeviceChecks):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.queue = open_queue(device)
        self._clock = ClockCheck()
        # A processor's buffers are plain memory. Oclgrind, which claims every type, watches their starts itself.
        self.has_parts = (self.queue.device.type & ~cl.device_type.DEFAULT) == cl.device_type.CPU

    def allocate(self, size: int) -> Any:
        return cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, size)

    def part(self, buffer: Any, offset: int, size: int) -> Any:
        return buffer.get_sub_region(offset, size)

    def write(self, buffer: Any, content: Any, offset: int = 0) -> None:
        # Waiting costs more than a small copy. The event keeps the content alive.
        self._in_use.append(
            cl.enqueue_copy(self.queue, buffer, content, dst_offset=offset, is_blocking=content.size > _SMALL)
        )

    def read(self, buffer: Any, content: Any, offset: int = 0) -> None:
        cl.enqueue_copy(self.queue, content, buffer, src_offset=offset)

    def copy(self, target: Any, source: Any, size: int) -> None:
        cl.enqueue_copy(self.queue, target, source, byte_count=size)

    def fill(self, buffer: Any, byte: int, size: int) -> None:
        # Drivers fill by a wide pattern much faster than by a byte.
        cl.enqueue_fill_buffer(self.queue, buffer, np.full(16, byte, np.uint8), 0, size)

    def wait(self) -> None:
        self.queue.finish()
        self._in_use.clear()

    def _run_check(self, name: str, macros: tuple[str, ...], groups: int, arguments: Sequence[Any]) -> None:
        kernel = _check_kernel(self.queue, self.device.model, name, macros)
        kernel.set_args(*arguments)
        cl.enqueue_nd_range_kernel(self.queue, kernel, (groups * GROUP,), (GROUP,))

    def _share(self, values: Any) -> Any:
        sharing = cl.mem_flags.USE_HOST_PTR if self.device.type == "cpu" else cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.queue.context, cl.mem_flags.READ_ONLY | sharing, hostbuf=values)

    def time(self, launch: Launch, count: int, before: Callable[[], None], commands: int) -> list[Sample]:
        if self.device.facts.get("clock") == HOST_CLOCK:
            return super().time(launch, count, before, commands)
        sizes = bursts(count, _MOST_QUEUED // commands)
        return [sample for size in sizes for sample in self._time_burst(launch, size, before, commands)]

    def _time_burst(self, launch: Launch, count: int, before: Callable[[], None], commands: int) -> list[Sample]:
        for _ in range(ATTEMPTS):
            started, repetitions = self._clock.now(), []
            with self._held_back(count * commands):
                for _ in range(count):
                    before()
                    repetitions.append(launch())
            spans = [spans_of([event for _, event in events]) for events in repetitions]
            if self._clock.agrees(started, [span for repetition in spans for span in repetition]):
                break
            time.sleep(PAUSE_SECONDS)
        else:
            keep_probe(self.device, {"clock": HOST_CLOCK})
            advice = "run the command again, and the host's clock will time this device"
            raise PointFailure("launch_failed", f"the driver's event times disagree with the host's clock; {advice}")
        elapsed = (self._clock.now() - started) / 1e9
        for (name, _), column in zip(repetitions[0], zip(*spans, strict=True), strict=True):
            active_timers().add(f"kernel {name}", min(elapsed, sum(end - start for start, end in column) / 1e9), count)
        return [{"time_ms": (span[-1][1] - span[0][0]) / 1e6} for span in spans]

    @contextmanager
    def _held_back(self, commands: int) -> Iterator[None]:
        """Run what is queued inside back to back, so that neither Python's nor the driver's pace is timed."""
        with ExitStack() as on_leaving:
            on_leaving.callback(self.wait)
            # After a user event, a thread of NVIDIA's driver spins for 0.2 s, which would slow a baseline on the host.
            if not self.device.facts["compute_capability"]:
                gate = cl.UserEvent(self.queue.context)
                on_leaving.callback(gate.set_status, cl.command_execution_status.COMPLETE)
                cl.enqueue_barrier(self.queue, wait_for=[gate])
            if self.device.type != "cpu":
                self.start_idling(commands)
            yield

    @contextmanager
    def errors(self) -> Iterator[None]:
        """A GPU reports a kernel's bad access as an error in a later call, and its context is dead from then on."""
        try:
            yield
        except cl.Error as error:
            if error.code in (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY):
                raise PointFailure("launch_failed", f"out of memory: {first_line(error)}", fatal=True) from error
            raise PointFailure("crashed", f"the device failed: {first_line(error)}", fatal=True) from error
