"""Writes that happen whole or not at all."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ckrepo.errors import NO_ROOM

TEMPORARY_PREFIX = ".tmp-"

Stamp = tuple[int, int, int]
_READ_BYTES = 64 * 1024
_CLOCK_STEP_NS = 2 * 10**9  # the coarsest that file systems keep


def stamp_of(status: os.stat_result) -> Stamp:
    """It changes whenever the file does."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_settled(stamp: Stamp) -> bool:
    """Whether a stamp can stand for the content. A fresh file can change again within one step of the clock."""
    return time.time_ns() - stamp[2] > _CLOCK_STEP_NS


def read_bytes(path: Path | str) -> bytes:
    """A search or a table reads thousands of small files, and a file object would double the time for each."""
    descriptor, parts = os.open(path, os.O_RDONLY), []
    try:
        while part := os.read(descriptor, _READ_BYTES):
            parts.append(part)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        os.close(descriptor)
    return b"".join(parts)


def _temporary_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(TEMPORARY_PREFIX + os.urandom(8).hex())


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Name `path` in a failure that would name no file, a hidden one, or the source of a copy."""
    try:
        yield
    except OSError as error:
        is_short_write = type(error) is OSError and error.errno is None  # as numpy tells of a full disk
        if error.errno in NO_ROOM or is_short_write or Path(str(error.filename)).name.startswith(TEMPORARY_PREFIX):
            raise OSError(error.errno, error.strerror or f"cannot write it whole ({error})", str(path)) from error
        raise


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace `path`. `durable` also makes the write outlast a power cut, which a cache does not need."""
    temporary = _temporary_beside(path)
    try:
        with temporary.open("wb") as stream:
            stream.write(content)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    """Make the renames in `directory` outlast a power cut."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def staged_directory(path: Path) -> Iterator[Path]:
    """Yield a hidden directory to fill, which then becomes `path`. Raises FileExistsError if that is taken."""
    stage = _temporary_beside(path)
    try:
        with writing_to(path):
            stage.mkdir()
            yield stage
        try:
            stage.rename(path)
        except OSError as error:
            if path.exists():
                raise FileExistsError(error.errno, "already exists", str(path)) from error
            raise
    finally:
        if stage.exists():
            import shutil

            shutil.rmtree(stage, ignore_errors=True)


def remove_directory(path: Path) -> None:
    """Hide the directory first, so that no reader sees half of it."""
    import shutil

    if path.is_symlink():
        path.unlink()
    else:
        shutil.rmtree(path.rename(_temporary_beside(path)))


def copy_contents(source: Path, target: Path) -> None:
    """Copy a directory's files, following links. The copies are writable even if the originals are not."""
    import shutil

    children = [child for child in source.iterdir() if child.name not in ("__pycache__", ".git")]
    target.mkdir(exist_ok=True)
    for child in children:
        if child.name.startswith(TEMPORARY_PREFIX):
            continue
        if child.is_dir():
            copy_contents(child, target / child.name)
        else:
            shutil.copyfile(child, target / child.name).chmod(child.stat().st_mode & 0o777 | 0o200)
