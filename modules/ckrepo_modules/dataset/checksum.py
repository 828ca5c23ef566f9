"""Checksums of a dataset's files, remembered until a file changes."""

import hashlib
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ckrepo.files import write_atomically
from ckrepo.home import cache_dir

_REMEMBERED_FROM_BYTES = 1 << 20
_CLOCK_TICK_NS = 2 * 10**9  # the coarsest among file systems


def checksum_of(directory: Path, files: Iterable[str], description: Any) -> str:
    """Covers the files' names and bytes, and a description that JSON can hold."""
    digests = {name: _file_digest(directory / name) for name in files}
    return hashlib.sha256(json.dumps([description, digests], sort_keys=True).encode()).hexdigest()


def _file_digest(path: Path) -> str:
    status = path.stat()
    # A file that is still within a tick of its last change could change again and keep its stamp.
    settled = time.time_ns() - status.st_ctime_ns > _CLOCK_TICK_NS
    if status.st_size < _REMEMBERED_FROM_BYTES or not settled:
        return _hash_file(path)
    stamp = f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} "
    note = cache_dir() / "checksums" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]
    with suppress(OSError, ValueError):
        if (known := note.read_text()).startswith(stamp):
            return known.removeprefix(stamp)
    digest = _hash_file(path)
    with suppress(OSError):
        write_atomically(note, (stamp + digest).encode(), durable=False)
    return digest


def _hash_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
