"""The processor itself. A buffer is a numpy array of bytes."""

from collections.abc import Callable
from typing import Any

from ckrepo_modules.device.backend import Backend, Context, Device, Sample
from ckrepo_modules.device.description import host_device

_ALIGNMENT = 64  # a cache line, and the widest vector that compiled code may load


class HostBackend(Backend):
    def find_devices(self) -> list[Device]:
        return [host_device()]

    def open(self, device: Device) -> Context:
        return HostContext()


class HostContext(Context):
    has_parts = True

    def allocate(self, size: int) -> Any:
        import numpy as np

        room = np.empty(size + _ALIGNMENT, np.uint8)
        return room[-room.ctypes.data % _ALIGNMENT :][:size]

    def part(self, buffer: Any, offset: int, size: int) -> Any:
        return buffer[offset : offset + size]

    def write(self, buffer: Any, content: Any, offset: int = 0) -> None:
        buffer[offset : offset + content.size] = content

    def read(self, buffer: Any, content: Any, offset: int = 0) -> None:
        content[:] = buffer[offset : offset + content.size]

    def copy(self, target: Any, source: Any, size: int) -> None:
        target[:size] = source[:size]

    def fill(self, buffer: Any, byte: int, size: int) -> None:
        buffer[:size] = byte

    def time(self, launch: Callable[[], Any], count: int, before: Callable[[], None], commands: int) -> list[Sample]:
        """A launch may return its own time in milliseconds, which leaves out the cost of calling it."""
        own: list[Any] = []
        samples = super().time(lambda: own.append(launch()), count, before, commands)
        return [{"time_ms": ms} if isinstance(ms, float) else sample for ms, sample in zip(own, samples, strict=True)]

    def sweep(self, buffer: Any) -> None:
        buffer.view("i8").sum()
