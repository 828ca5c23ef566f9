"""A backend, whose device keeps its memory in files, and a runner that calls a numpy ufunc there."""

import tempfile
from typing import Any

import numpy as np

from ckrepo_modules.device.backend import Backend, Context, Device, new_device
from ckrepo_modules.engine.trial import BufferTrial
from ckrepo_modules.program.runner import Job, Runner, Section, Trial


class MappedBackend(Backend):
    title = "mapped"

    def find_devices(self) -> list[Device]:
        return [new_device(0, "cpu", name="Mapped files", type="cpu", platform="mmap")]

    def open(self, device: Device) -> Context:
        return MappedContext()


class MappedContext(Context):
    def allocate(self, size: int) -> Any:
        with tempfile.TemporaryFile() as file:
            return np.memmap(file, np.uint8, "w+", shape=size)

    def write(self, buffer: Any, content: Any, offset: int = 0) -> None:
        buffer[offset : offset + content.size] = content

    def read(self, buffer: Any, content: Any, offset: int = 0) -> None:
        content[:] = buffer[offset : offset + content.size]

    def copy(self, target: Any, source: Any, size: int) -> None:
        target[:size] = source[:size]

    def fill(self, buffer: Any, byte: int, size: int) -> None:
        buffer[:size] = byte


class UfuncKeys(Section):
    ufunc: str
    args: list[str]  # the arrays: inputs, then the output


class UfuncRunner(Runner):
    Keys = UfuncKeys
    backend = "mapped"

    def start(self, job: Job, data: Any) -> Trial:
        return UfuncTrial(data)


class UfuncTrial(BufferTrial):
    """It only launches. Filling the buffers, checking them and timing are done for it."""

    def bind(self) -> None:
        self.arguments = [
            self.buffers[name][: self.buffers.size(name)].view(self.data.layout(name)[1])
            for name in self.job.variant.settings.args
        ]

    def launch(self) -> None:
        getattr(np, self.job.variant.settings.ufunc)(*self.arguments)
