"""Hashes of values and files."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from ckrepo import home
from ckrepo.files import is_settled, stamp_of, write_atomically

PICKLED = ".pickled-function"  # one that was passed to `access()` as an object: a line with its hash, then the pickle

_QUICK_TO_HASH = 4 << 20


def digest_of(*values: object) -> str:
    """A hash of plain data, on which all machines agree."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file. That of a large one is remembered until the file is touched."""
    if path.suffix == PICKLED:  # the same function is pickled differently in each process
        with path.open("rb") as stream:
            return stream.readline().decode(errors="replace").strip()
    status = path.stat()
    remembered = None
    if status.st_size > _QUICK_TO_HASH and is_settled(stamp_of(status)):
        stamp = (str(path.resolve()), status.st_ino, *stamp_of(status))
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
