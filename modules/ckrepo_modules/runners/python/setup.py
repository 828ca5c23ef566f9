"""What a Python variant's `setup` made, kept as it was for each repetition."""

import copy
import pickle
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ckrepo_modules.program.data.libraries import as_array

_PLAIN_DATA = (list, dict, set, tuple, bytearray, deque)  # other objects may rightly set themselves up lazily


class Prepared:
    """The first call shows which of `values` the function changes. An iterator cannot be put back."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = dict(values)
        self.has_iterator = any(isinstance(value, Iterator) for value in values.values())
        self._before: dict[str, tuple[Any, int | None]] | None = None
        self._changed: dict[str, Any] | None = None

    def restore(self) -> None:
        """Call it before each call of the function."""
        if self._before is None:
            self._before = {}
            for name, value in self.values.items():
                if (isinstance(value, _PLAIN_DATA) or _is_array(value)) and (checksum := _checksum(value)) is not None:
                    self._before[name] = copy.deepcopy(value), checksum
            return
        if self._changed is None:
            self._changed = {
                name: kept for name, (kept, old) in self._before.items() if _checksum(self.values[name]) != old
            }
            self._before.clear()
        for name, kept in self._changed.items():
            if _is_array(kept):
                self.values[name][...] = kept
            else:
                self.values[name] = copy.deepcopy(kept)


def _is_array(value: Any) -> bool:
    """Of numpy, torch or CuPy. JAX's cannot change."""
    return hasattr(value, "__dlpack__") and not hasattr(value, "block_until_ready")


def _checksum(value: Any) -> int | None:
    with suppress(Exception):  # it holds something that cannot be copied, such as an open file
        return zlib.crc32(pickle.dumps(as_array(value) if _is_array(value) else value, protocol=5))
    return None
