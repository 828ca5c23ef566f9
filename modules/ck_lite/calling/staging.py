"""Runs a device's kernel on arrays in the host's memory, by copying them there and back."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ckrepo import CkError
from ckrepo_modules.device.backend import Device, find_backend
from ckrepo_modules.engine.buffers import open_context
from ckrepo_modules.program.data.dtypes import as_bytes
from ckrepo_modules.program.runner import Job, Launcher, backend_of


def is_same_device(one: Device, other: Device) -> bool:
    return (one.name, one.facts["platform"], one.slot) == (other.name, other.facts["platform"], other.slot)


def reached_here(device: Device, backend: str) -> Device:
    """A worker found the device. This process may have loaded other drivers, and so count them otherwise."""
    for own in find_backend(backend).find_devices():
        if is_same_device(own, device):
            return replace(device, backends={backend: own.index})
    raise CkError(f"the drivers that this process has loaded do not reach {device.name}; name another with device=")


class Staging:
    """The device's memory, by its backend."""

    def __init__(self, job: Job) -> None:
        backend = backend_of(job)
        self._entered = partial(find_backend(backend).entered, job.device)
        self._context, self._arrays = open_context(backend, job.device), job.variant.arrays

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Any]:
        return partial(self._context.allocate, max(1, math.prod(shape) * dtype.itemsize))

    def upload(self, values: Any) -> Any:
        buffer = self.allocator(values.shape, values.dtype)()
        if values.size:
            self._context.write(buffer, as_bytes(values))
        return buffer

    def copier(self, values: Any) -> Callable[[], Any]:
        return partial(self.upload, values)

    def around(self, launch: Launcher) -> Launcher:
        def staged(arrays: dict[str, Any], _: Any) -> None:
            with self._entered(), self._context.errors():
                buffers = {
                    name: self.upload(one) if self._arrays[name].has_data else self.allocator(one.shape, one.dtype)()
                    for name, one in arrays.items()
                }
                launch(buffers, None)
                self._context.wait()
                for name, array in arrays.items():
                    if self._arrays[name].output:
                        self._context.read(buffers[name], as_bytes(array))
                buffers.clear()  # while the device is still entered

        return staged
