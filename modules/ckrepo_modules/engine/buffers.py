"""A job's arrays on a device of any backend. Guard zones around each show a write outside it."""

import math
from dataclasses import dataclass
from functools import lru_cache
from hashlib import shake_128
from typing import Any

import numpy as np

from ckrepo import timer
from ckrepo_modules.device.backend import EVICTION_BYTES, Context, Device, find_backend
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.comparison import changed_input, same_bytes
from ckrepo_modules.program.data.dtypes import Values, as_bytes
from ckrepo_modules.program.data.poison import Poison
from ckrepo_modules.program.data.store import Store
from ckrepo_modules.program.runner import PointFailure, backend_of, runs_on_gpu

GUARD_BYTES = 4096
_ALIGNMENT = 16
_ROOM = 256  # times an array, since each input can have a dozen draws

_contexts: dict[tuple[Any, ...], Context] = {}


def open_context(backend: str, device: Device) -> Context:
    """A process opens each device once."""
    key = backend, device.backends.get(backend), device.model, device.facts.get("clock")
    if key not in _contexts:
        _contexts[key] = find_backend(backend).open(device)
    return _contexts[key]


def evict_caches(context: Context, data: JobData) -> None:
    """Push the job's data out of the device's caches."""

    def make() -> Any:
        size = min(EVICTION_BYTES, data.job.device.facts["max_alloc_size"] // _ALIGNMENT * _ALIGNMENT)
        ballast = context.allocate(size)
        context.fill(ballast, 1, size)
        return ballast

    context.sweep(data.store.get_or_make(("ballast", context), make))


@lru_cache(maxsize=256)
def _guard(size: int, written: str) -> Values:
    """After an input it is NaN, so that a read past the end shows too.

    After an array that is `written` it must equal nothing that a kernel could read and store there, and change under
    any arithmetic. So it is that array's own random bytes, which in every type are numbers of ordinary size.
    """
    if not written:
        return np.full(size, 0xFF, np.uint8)
    return np.frombuffer(shake_128(written.encode()).digest(size), np.uint8) % 8 + 0x3C


@dataclass
class _Memory:
    buffer: Any
    size: int
    whole: Any = None  # the allocation, if it starts with a guard zone before the buffer
    key: str = ""  # of the given values that it holds; empty for a buffer that launches write
    checksum: bytes | None = None  # of those values, if the backend offers one


class GuardedBuffers:
    """The jobs of one problem share their buffers, unless they are `private`."""

    def __init__(self, data: JobData, *, private: bool = False) -> None:
        self.arrays = data.job.variant.arrays
        self.data = self._timed = data  # `data` may become another draw, whose values then go into the same buffers
        self.context = open_context(backend_of(data.job), data.job.device)
        self._own = Store()
        self.shared = self._own if private else data.store.get_or_make(("buffers", self.context), Store)
        self._most = data.job.device.facts["max_alloc_size"] if not private else math.inf

    def size(self, name: str) -> int:
        shape, dtype = self.data.layout(name)
        return math.prod(shape) * dtype.itemsize

    def __getitem__(self, name: str) -> Any:
        """The buffer that a launch gets. Another job may replace a shared one between two calls of a trial."""
        return self._memory(name).buffer

    def _memory(self, name: str) -> _Memory:
        if not self.arrays[name].is_written:
            return self._original(name)
        # One for each name, grown to the largest need: jobs run in turn and keep nothing in it.
        if self.shared.get(("written", name), _Memory(None, -1)).size < self._padded(name):
            self.shared.pop(("written", name), None)
            self.shared["written", name] = self._allocate(name)
        memory: _Memory = self.shared["written", name]
        return memory

    def _padded(self, name: str) -> int:
        size = self.size(name)
        wanted = -(-size // _ALIGNMENT) * _ALIGNMENT + GUARD_BYTES
        return wanted if wanted <= self._most else max(size, int(self._most) // _ALIGNMENT * _ALIGNMENT)

    def _allocate(self, name: str) -> _Memory:
        if self.size(name) > self._most:
            raise PointFailure("skipped", f"array {name} needs more memory than the device allows for one")
        size = self._padded(name)
        if not self.context.has_parts or GUARD_BYTES + size > self._most:
            return _Memory(self.context.allocate(size), size)
        whole = self.context.allocate(GUARD_BYTES + size)
        self.context.write(whole, self._guard(name, GUARD_BYTES))
        return _Memory(self.context.part(whole, GUARD_BYTES, size), size, whole)

    def _guard(self, name: str, size: int) -> Values:
        return _guard(size, name if self.arrays[name].is_written else "")

    def _set_guard(self, name: str, buffer: Any) -> None:
        if size := self._padded(name) - self.size(name):
            self.context.write(buffer, self._guard(name, size), self.size(name))

    def _original(self, name: str) -> _Memory:
        """The buffer with the array's given values."""
        store = self.shared if name in self.data.job.program.arrays else self._own
        if (key := ("original", self._timed.key(name))) not in store:
            store[key] = self._allocate(name)
        original: _Memory = store[key]
        if original.key != self.data.key(name):
            self.data[name]  # made outside the timer
            with timer("transfer"):
                self._upload(name, original, store)
                if not original.key:
                    self._set_guard(name, original.buffer)
                original.key = self.data.key(name)
                original.checksum = self.context.checksum(original.buffer, self._padded(name))
        return original

    def _upload(self, name: str, original: _Memory, store: Store) -> None:
        """Draws take turns in one buffer. A GPU with room keeps a copy of each, since the host's bus is slow."""
        values, device = self.data[name], self.data.job.device
        is_kept = original.key and runs_on_gpu(self.data.job)
        if not values.size:
            return
        if not is_kept or values.nbytes * _ROOM > device.facts["global_mem_size"]:
            self.context.write(original.buffer, as_bytes(values))
            return
        if (key := ("copy", self.data.key(name))) not in store:
            store[key] = self.context.allocate(values.nbytes)
            self.context.write(store[key], as_bytes(values))
        self.context.copy(original.buffer, store[key], values.nbytes)

    def upload_again(self) -> None:
        """Have the next launch find its inputs just written, as after a change of their values."""
        for store in (self.shared, self._own):
            for original in store.values():
                if isinstance(original, _Memory) and original.key:
                    original.key = "outdated"

    def wrote_last(self, trial: object) -> bool:
        """Note that a trial launches now, and say whether it was also the last one to."""
        was, self.shared["writer"] = self.shared.get("writer"), id(trial)
        return bool(was == id(trial))

    def poison(self, names: list[str], poison: Poison) -> None:
        for name in names:
            if self.arrays[name].is_written:
                size = self._padded(name) // _ALIGNMENT * _ALIGNMENT
                self.context.fill(self[name], poison(self.data.layout(name)[1]), size)
                self._set_guard(name, self[name])

    def renew_guards(self, names: list[str]) -> None:
        """Another job may have used a shared buffer to a greater length."""
        for name in names:
            if self.arrays[name].is_written:
                self._set_guard(name, self[name])

    def restorations(self, names: list[str]) -> list[tuple[Any, Any, int]]:
        """For each array that is updated in place: its buffer, its original, and their size."""
        restored = (name for name in self.data.restored if name in names and self.size(name))
        return [(self[name], self._original(name).buffer, self.size(name)) for name in restored]

    def fetch(self, name: str, first: int | None = None) -> Values:
        """The array, or that many of its elements."""
        shape, dtype = self.data.layout(name)
        values = np.empty(shape if first is None else min(first, math.prod(shape)), dtype)
        if values.size:
            with timer("transfer"):
                self.context.read(self[name], as_bytes(values))
        return values

    def check_intact(self, names: list[str]) -> None:
        for name in names:
            memory, end = self._memory(name), self.size(name)
            self._check_guard(name, "past the end", memory.buffer, end, self._padded(name) - end)
            self._check_guard(name, "before the start", memory.whole, 0, 0 if memory.whole is None else GUARD_BYTES)
        for name in names:
            if not self.arrays[name].is_written and not self._is_unchanged(name):
                self.shared.clear()  # so that the next job gets its inputs afresh
                raise changed_input(name)

    def _check_guard(self, name: str, where: str, buffer: Any, offset: int, size: int) -> None:
        if size:
            self.context.read(buffer, found := np.empty(size, np.uint8), offset)
            if not np.array_equal(found, self._guard(name, size)):
                # It may have hit more than is seen here, so the process is not used again.
                raise PointFailure("wrong_result", f"it writes {where} of {name}", fatal=True)

    def _is_unchanged(self, name: str) -> bool:
        if (original := self._original(name)).checksum:
            return self.context.checksum(original.buffer, self._padded(name)) == original.checksum
        return same_bytes(self.fetch(name), self.data[name])
