"""An open CUDA device. It uses the primary context and the default stream, as torch and CuPy do."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ckrepo import CkError, timer
from ckrepo_modules.backends.checks import GROUP, SOURCE, DeviceChecks, bursts
from ckrepo_modules.backends.cuda import clock
from ckrepo_modules.backends.cuda.driver import DriverError, call, cu, primary_context
from ckrepo_modules.backends.cuda.launch import Buffer, Launch, Module
from ckrepo_modules.backends.cuda.nvrtc import build_cached
from ckrepo_modules.backends.cuda.toolchain import installed_toolchain
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.device.backend import Device, Sample
from ckrepo_modules.device.worker import PointFailure

_MOST_QUEUED = 256  # commands held back at once; the driver's queue blocks when it is full


class CudaContext(DeviceChecks):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._modules: dict[tuple[str, tuple[str, ...]], Module] = {}
        try:
            with timer("open device"):
                self.handle = primary_context(device.backends["cuda"])
                call(cu.cuCtxSetCurrent(self.handle))
            self._clock = clock.Clock(
                self.handle, *(self._function(clock.SOURCE, name) for name in ("gate", "nothing"))
            )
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

    def _function(self, source: str, name: str, macros: tuple[str, ...] = ()) -> Any:
        if (source, macros) not in self._modules:
            options = [*macros, f"-arch={self.device.facts['architecture']}"]
            binary = build_cached(digest_of(source, options, installed_toolchain()), source, options)
            self._modules[source, macros] = Module(binary.cubin)
        return call(cu.cuModuleGetFunction(self._modules[source, macros].handle, name.encode()))

    def _run_check(self, name: str, macros: tuple[str, ...], groups: int, arguments: Sequence[Any]) -> None:
        Launch(self._function(SOURCE, name, macros), [groups], [GROUP], 0, arguments)()

    def time(
        self,
        launch: Callable[[], Any],
        count: int,
        before: Callable[[], None],
        commands: int,
        *,
        all_streams: bool = False,
    ) -> list[Sample]:
        """Without `all_streams`, a launch must keep to the default stream."""
        sizes = bursts(count, _MOST_QUEUED // (commands + 2))
        times = [one for size in sizes for one in self._clock.time(launch, size, before, all_streams=all_streams)]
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
