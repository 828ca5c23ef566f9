"""Hashes of values and files."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path

from ckrepo import home
from ckrepo.files import write_atomically

_QUICK_TO_HASH = 4 << 20
_CLOCK_TICK_SECONDS = 2  # the coarsest that file systems keep


def digest_of(*values: object) -> str:
    """A hash of plain data, on which all machines agree."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file. That of a large one is remembered until the file is touched."""
    status = path.stat()
    remembered = None
    if status.st_size > _QUICK_TO_HASH and time.time() - status.st_ctime > _CLOCK_TICK_SECONDS:
        stamp = (str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        remembered = home.cache_dir() / "digests" / digest_of(stamp)
        with suppress(OSError):
            if len(digest := remembered.read_text()) == 64:
                return digest
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    if remembered:
        with suppress(OSError):
            write_atomically(remembered, digest.encode(), durable=False)
    return digest
