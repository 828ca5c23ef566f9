"""Files in the user's cache. One that is missing, damaged or cannot be written costs only time."""

import marshal
import os
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from ckrepo import Entry, home
from ckrepo.files import write_atomically
from ckrepo.names import derived_uid
from ckrepo.release import VERSION

_REVISION = 10  # raise it when the shape or meaning of anything cached changes


def cache_path(kind: str, name: str) -> Path:
    """marshal is the quickest way to Python's own objects, but its bytes belong to one Python release."""
    return home.cache_dir() / "experiments" / f"{VERSION}-{_REVISION}-{sys.implementation.cache_tag}" / kind / name


def entry_cache_path(kind: str, entry: Entry, *purpose: str) -> Path:
    return cache_path(kind, derived_uid(os.path.realpath(entry.directory), *purpose))


def pack(value: Any) -> bytes:
    content = marshal.dumps(value)
    return zlib.crc32(content).to_bytes(4) + content


def unpack(packed: bytes) -> Any:
    """None if it is damaged."""
    content = memoryview(packed)[4:]
    return marshal.loads(content) if content and zlib.crc32(content).to_bytes(4) == packed[:4] else None


def load_cached(path: Path) -> Any:
    """None if there is nothing usable."""
    with suppress(OSError):
        return unpack(path.read_bytes())
    return None


def store_cached(path: Path, value: Any) -> None:
    with suppress(OSError, ValueError):
        write_atomically(path, pack(value), durable=False)
