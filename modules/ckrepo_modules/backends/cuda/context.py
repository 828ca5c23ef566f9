"""An open CUDA device. It uses the primary context and the default stream, as torch and CuPy do."""

import ctypes
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import median
from typing import Any

import numpy as np

from ckrepo import CkError, timer
from ckrepo.timers import active_timers
from ckrepo_modules.backends.checks import GROUP, SOURCE, DeviceChecks
from ckrepo_modules.backends.cuda.driver import DriverError, call, cu
from ckrepo_modules.backends.cuda.nvrtc import build_cached
from ckrepo_modules.backends.cuda.toolchain import installed_toolchain
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.device.backend import Device, Sample
from ckrepo_modules.device.worker import PointFailure

_MOST_QUEUED = 256  # commands held back at once; the driver's queue blocks when it is full
_EMPTY_PAIRS = 5


class Buffer:
    def __init__(self, size: int) -> None:
        self.size, self.address = size, 0
        self.address = int(call(cu.cuMemAlloc(max(size, 1))))

    def __del__(self) -> None:
        if self.address:
            cu.cuMemFree(self.address)


class Module:
    def __init__(self, cubin: bytes) -> None:
        self.handle = None
        self.handle = call(cu.cuModuleLoadData(cubin))

    def __del__(self) -> None:
        if self.handle:
            cu.cuModuleUnload(self.handle)


class Launch:
    """A kernel with its arguments packed, so that starting it is one call. An argument is a Buffer or numpy data."""

    def __init__(
        self, function: Any, grid: Sequence[int], block: Sequence[int], shared: int, arguments: Sequence[Any]
    ) -> None:
        self._values = [
            np.array(one.address, np.uint64) if isinstance(one, Buffer) else np.array(one) for one in arguments
        ]
        self._pointers = (ctypes.c_void_p * len(arguments))(*(value.ctypes.data for value in self._values))
        self._call = function, *[*grid, 1, 1][:3], *[*block, 1, 1][:3], shared, 0, ctypes.addressof(self._pointers), 0

    def __call__(self) -> None:
        call(cu.cuLaunchKernel(*self._call))


class CudaContext(DeviceChecks):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._modules: dict[tuple[str, ...], Module] = {}
        self._events: list[Any] = []
        try:
            with timer("open device"):
                call(cu.cuInit(0))
                self.handle = call(cu.cuDevicePrimaryCtxRetain(call(cu.cuDeviceGet(device.backends["cuda"]))))
                call(cu.cuCtxSetCurrent(self.handle))
        except DriverError as error:
            raise CkError(f"cannot open {device.name}: {error}") from error

    def allocate(self, size: int) -> Buffer:
        return Buffer(size)

    def write(self, buffer: Buffer, content: Any, offset: int = 0) -> None:
        call(cu.cuMemcpyHtoD(buffer.address + offset, content.ctypes.data, content.size))

    def read(self, buffer: Buffer, content: Any, offset: int = 0) -> None:
        call(cu.cuMemcpyDtoH(content.ctypes.data, buffer.address + offset, content.size))

    def copy(self, target: Buffer, source: Buffer, size: int) -> None:
        call(cu.cuMemcpyDtoDAsync(target.address, source.address, size, 0))

    def fill(self, buffer: Buffer, byte: int, size: int) -> None:
        call(cu.cuMemsetD8Async(buffer.address, byte, size, 0))

    def wait(self) -> None:
        call(cu.cuCtxSynchronize())
        self._in_use.clear()

    def _run_check(self, name: str, macros: tuple[str, ...], groups: int, arguments: Sequence[Any]) -> None:
        if macros not in self._modules:
            options = [*macros, f"-arch={self.device.facts['architecture']}"]
            binary = build_cached(digest_of(SOURCE, options, installed_toolchain()), SOURCE, options)
            self._modules[macros] = Module(binary.cubin)
        function = call(cu.cuModuleGetFunction(self._modules[macros].handle, name.encode()))
        Launch(function, [groups], [GROUP], 0, arguments)()

    def time(self, launch: Callable[[], Any], count: int, before: Callable[[], None], commands: int) -> list[Sample]:
        """By events on the default stream. `launch` may return a name for the row of --stats."""
        burst = max(1, _MOST_QUEUED // (commands + 2))
        sizes = (min(burst, count - done) for done in range(0, count, burst))
        return [sample for size in sizes for sample in self._time_burst(launch, size, before, commands)]

    def _time_burst(
        self, launch: Callable[[], Any], count: int, before: Callable[[], None], commands: int
    ) -> list[Sample]:
        while len(self._events) < 2 * (count + _EMPTY_PAIRS):
            self._events.append(call(cu.cuEventCreate(0)))
        pairs = list(zip(self._events[::2], self._events[1::2], strict=True))[: count + _EMPTY_PAIRS]
        started, name = time.perf_counter(), None
        self.start_idling(count * commands + 2)  # so that the GPU then runs it all back to back
        for place, (start, end) in enumerate(pairs):
            if is_timed := place >= _EMPTY_PAIRS:
                before()
            call(cu.cuEventRecord(start, 0))
            name = launch() if is_timed else None
            call(cu.cuEventRecord(end, 0))
        self.wait()
        spans = [float(call(cu.cuEventElapsedTime(start, end))) for start, end in pairs]
        # Two events lie a few microseconds apart with nothing between them, which is no part of a kernel's time.
        gap = median(spans[:_EMPTY_PAIRS])
        times = [max(span - gap, 1e-6) for span in spans[_EMPTY_PAIRS:]]
        if name:
            active_timers().add(f"kernel {name}", min(time.perf_counter() - started, sum(times) / 1e3), count)
        return [{"time_ms": round(one, 6)} for one in times]

    @contextmanager
    def errors(self) -> Iterator[None]:
        """A kernel's bad access shows as an error in a later call, and the context is dead from then on."""
        try:
            yield
        except DriverError as error:
            if error.name == "OUT_OF_MEMORY":
                raise PointFailure("launch_failed", f"the device is out of memory: {error}", fatal=True) from error
            raise PointFailure("crashed", f"the device failed: {error}", fatal=True) from error
