"""Locks on directories. They need no file, follow a rename, and end with the process that holds them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_held: ContextVar[tuple[tuple[int, int], ...]] = ContextVar("held", default=())


@contextmanager
def locked(directory: Path, *, alone: bool = False, wait: bool = True) -> Iterator[None]:
    """Those who add to an entry or copy it share its lock. One who moves or deletes anything holds it `alone`.

    Raises FileNotFoundError if the directory has gone, and without `wait` BlockingIOError if it is in use.
    """
    while True:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            status = os.fstat(descriptor)
            if (key := (status.st_dev, status.st_ino)) not in _held.get() or not wait:
                take_lock(descriptor, alone=alone, wait=wait)
            if os.path.samestat(status, directory.stat()):  # or another has taken its place meanwhile
                token = _held.set((*_held.get(), key))
                try:
                    yield
                finally:
                    _held.reset(token)
                return
        finally:
            os.close(descriptor)


def take_lock(descriptor: int, *, alone: bool, wait: bool) -> None:
    """On a file system that has no locks, everything counts as in use, and nobody waits."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        if not wait:
            raise BlockingIOError(error.errno, "it is in use") from error
