"""A list in the user's cache whose items are read one at a time, so that a search costs the same at any length."""

import mmap
import os
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from ckrepo.files import write_atomically
from ckrepo_modules.experiment.storage.cache import pack, unpack

_MAPPED_BYTES = 64 * 1024  # a mapping holds a descriptor, and there may be thousands of short lists
_OFFSET, _SPAN = struct.Struct("<Q"), struct.Struct("<2Q")


class CachedList(Sequence[Any]):
    """The items of `make()`, which runs only if the file is missing, damaged or not of this `version`.

    The file is a table of offsets and then the items, each with a checksum. The first holds the version and length.
    """

    def __init__(self, path: Path, version: Any, make: Callable[[], list[Any]]) -> None:
        self._path, self._version, self._make = path, version, make
        self._content: bytes | mmap.mmap = b""
        self._items: dict[int, Any] = {}
        self._length: int
        with suppress(OSError), path.open("rb") as file:
            is_long = os.fstat(file.fileno()).st_size > _MAPPED_BYTES
            self._content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_long else file.read()
        stored, self._length = self._read(-1) or (None, 0)
        if stored != version:
            self._rewrite()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, at: Any) -> Any:
        if at not in self._items and 0 <= at < self._length:
            if (item := self._read(at)) is None:
                self._rewrite()
            else:
                self._items[at] = item
        if at not in self._items:
            raise IndexError(at)
        return self._items[at]

    def _read(self, at: int) -> Any:
        with suppress(struct.error):
            start, end = _SPAN.unpack_from(self._content, (at + 1) * _OFFSET.size)
            return unpack(self._content[start:end])
        return None

    def _rewrite(self) -> None:
        items = self._make()
        self._items, self._length = dict(enumerate(items)), len(items)
        with suppress(OSError, ValueError):
            parts = [pack(item) for item in [(self._version, len(items)), *items]]
            offsets = accumulate(map(len, parts), initial=(len(parts) + 1) * _OFFSET.size)
            write_atomically(self._path, b"".join([*map(_OFFSET.pack, offsets), *parts]), durable=False)
