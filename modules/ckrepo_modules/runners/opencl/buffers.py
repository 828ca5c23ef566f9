"""A job's arrays on the device. The jobs of one problem share them, so each is guarded against its neighbours."""

import math
from typing import Any

import numpy as np
import pyopencl as cl

from ckrepo import timer
from ckrepo_modules.device.opencl import open_queue
from ckrepo_modules.program.data.arrays import JobData, Values
from ckrepo_modules.program.data.comparison import changed_input, same_bytes
from ckrepo_modules.program.data.host_cache import EVICTION_BYTES
from ckrepo_modules.program.data.poison import Poison
from ckrepo_modules.program.runner import PointFailure
from ckrepo_modules.runners.opencl import checks

GUARD_BYTES = 4096  # after each array, to catch a write past its end
_GUARD_BYTE = 0xFF  # NaN, so that a read past the end shows too
_FILL_WIDTH = 16  # drivers fill by a wide pattern much faster than by a byte

Restoration = tuple[Any, Any, int]  # a buffer that is updated in place, its original, and their size


class Buffers:
    def __init__(self, data: JobData) -> None:
        self.data = data
        self.device = data.job.device
        self.arrays = data.job.variant.arrays
        self.queue = open_queue(self.device.index)

    def size(self, name: str) -> int:
        shape, dtype = self.data.layout(name)
        return math.prod(shape) * dtype.itemsize

    def __getitem__(self, name: str) -> Any:
        """The buffer that a kernel gets."""
        array = self.arrays[name]
        if not array.is_written:
            return self._uploaded(name)[0]
        # One for each name, grown to the largest need: jobs run in turn and keep nothing in it.
        key = ("on device", "work space", name)
        if key not in self.data.store or self.data.store[key].size < self._padded(name):
            self.data.store.pop(key, None)
            self.data.store[key] = self._allocate(name)
        return self.data.store[key]

    def _padded(self, name: str) -> int:
        wanted = -(-self.size(name) // _FILL_WIDTH) * _FILL_WIDTH + GUARD_BYTES
        return min(wanted, max(self.size(name), self.device.facts["max_alloc_size"] // _FILL_WIDTH * _FILL_WIDTH))

    def _allocate(self, name: str) -> Any:
        if self.size(name) > self.device.facts["max_alloc_size"]:
            raise PointFailure("skipped", f"array {name} needs more memory than the device allows for one")
        return cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, self._padded(name))

    def _fill(self, buffer: Any, byte: int, size: int) -> None:
        cl.enqueue_fill_buffer(self.queue, buffer, np.full(_FILL_WIDTH, byte, np.uint8), 0, size - size % _FILL_WIDTH)

    def _guard(self, name: str) -> Values:
        return np.full(self._padded(name) - self.size(name), _GUARD_BYTE, np.uint8)

    def _set_guard(self, name: str, buffer: Any) -> None:
        if (guard := self._guard(name)).size:
            cl.enqueue_copy(self.queue, buffer, guard, dst_offset=self.size(name))

    def _uploaded(self, name: str) -> tuple[Any, bytes | None]:
        """An input's buffer, and its checksum if it is large."""

        def upload() -> tuple[Any, bytes | None]:
            values = self.data[name]
            with timer("transfer"):
                buffer = self._allocate(name)
                if values.size:
                    cl.enqueue_copy(self.queue, buffer, values)
                self._set_guard(name, buffer)
                return buffer, checks.checksum(self.device, buffer) if checks.is_large(
                    self.device, values.nbytes
                ) else None

        return self.data.store_for(name).get_or_make(("on device", self.data.key(name)), upload)

    def poison(self, names: list[str], poison: Poison) -> None:
        for name in names:
            if self.arrays[name].is_written:
                buffer = self[name]
                self._fill(buffer, poison(self.data.layout(name)[1]), self._padded(name))
                self._set_guard(name, buffer)

    def restorations(self) -> list[Restoration]:
        return [
            (self[name], self._uploaded(name)[0], self.size(name)) for name in self.data.restored if self.size(name)
        ]

    def ballast(self) -> Any:
        """A buffer whose reading pushes all else out of the caches."""

        def make() -> Any:
            size = min(EVICTION_BYTES, self.device.facts["max_alloc_size"])
            buffer = cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, size)
            self._fill(buffer, 1, size)
            checks.checksum(self.device, buffer)
            return buffer

        return self.data.store.get_or_make(("on device", "ballast"), make)

    def fetch(self, name: str) -> Values:
        values = np.empty(*self.data.layout(name))
        if values.size:
            with timer("transfer"):
                cl.enqueue_copy(self.queue, values, self[name])
        return values

    def check_intact(self, names: list[str]) -> None:
        """A stray write may have hit more than is seen here, so the process is not used again."""
        for name in names:
            if (guard := self._guard(name)).size:
                cl.enqueue_copy(self.queue, guard, self[name], src_offset=self.size(name))
                if (guard != _GUARD_BYTE).any():
                    raise PointFailure("wrong_result", f"it writes past the end of {name}", fatal=True)
        for name in names:
            if not self.arrays[name].is_written and not self._is_unchanged(name):
                self.forget()
                raise changed_input(name)

    def _is_unchanged(self, name: str) -> bool:
        buffer, checksum = self._uploaded(name)
        return (
            checks.checksum(self.device, buffer) == checksum
            if checksum
            else same_bytes(self.fetch(name), self.data[name])
        )

    def forget(self) -> None:
        """Drop what is on the device, so that the next job gets it afresh."""
        for key in [key for key in self.data.store if key[0] == "on device"]:
            del self.data.store[key]
