"""Writes that happen whole or not at all. What a killed process leaves of one, a later process clears."""

import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from ckrepo.errors import NO_ROOM
from ckrepo.locks import locked

TEMPORARY_PREFIX = ".tmp-"
RUNNING_PREFIX = ".running-"  # what a run has yet to put into its entry; it is never copied
_OWN_PREFIX = f"{TEMPORARY_PREFIX}{zlib.crc32(os.fsencode(os.uname().nodename)) % 2**16:04x}"
_ABANDONED_SECONDS = 24 * 3600  # on a network drive, another machine's lock may not show
_IGNORE_ALL = b"# work in progress\n*\n"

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


def _temporary_in(directory: Path) -> Path:
    return directory / (_OWN_PREFIX + os.urandom(6).hex())


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Name `path` in a failure that would name no file, a hidden one, or the source of a copy."""
    try:
        yield
    except OSError as error:
        is_short_write = type(error) is OSError and error.errno is None  # as numpy tells of a full disk
        if error.errno in NO_ROOM or is_short_write or Path(str(error.filename)).name.startswith(TEMPORARY_PREFIX):
            raise OSError(error.errno, error.strerror or f"cannot write all of it ({error})", str(path)) from error
        raise


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace `path`. `durable` also makes the write outlast a power cut, which a cache does not need."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_in(path.parent)
    try:
        if not (durable and _write_unnamed(path, content, temporary)):
            with temporary.open("wb") as stream:
                _write(stream, content, durable)
            temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        sync_directory(path.parent)


def _write(stream: BinaryIO, content: bytes, durable: bool) -> None:
    stream.write(content)
    if durable:
        stream.flush()
        os.fsync(stream.fileno())


def _write_unnamed(path: Path, content: bytes, temporary: Path) -> bool:
    """Linux can name a file once it is whole, so that a kill leaves nothing. False where that does not work."""
    with (
        suppress(OSError, AttributeError),
        os.fdopen(os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb") as stream,
    ):
        _write(stream, content, durable=True)
        name = temporary if os.path.lexists(path) else path
        os.link(f"/proc/self/fd/{stream.fileno()}", name, src_dir_fd=stream.fileno())  # with it, links are followed
        if name is temporary:
            temporary.replace(path)
        return True
    return False


def sync_directory(directory: Path) -> None:
    """Make the renames in `directory` outlast a power cut."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def scratch_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty directory in `parent`. What is still there at the end is deleted."""
    parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(parent, int(time.monotonic()))
    with ExitStack() as stack:
        while True:
            (path := _temporary_in(parent)).mkdir()
            with suppress(FileNotFoundError):  # it was cleared before it was locked
                stack.enter_context(locked(path))
                break
        stack.callback(_delete, path)
        yield path


@lru_cache(maxsize=16)
def _clear_abandoned(parent: Path, _second: int) -> None:
    """At most once in a second, since `parent` may hold thousands of entries."""
    for name in os.listdir(parent):  # noqa: PTH208
        if name.startswith(TEMPORARY_PREFIX) and re.fullmatch("[0-9a-f]{16}", name.removeprefix(TEMPORARY_PREFIX)):
            with suppress(OSError), locked(path := parent / name, alone=True, wait=False):
                if name.startswith(_OWN_PREFIX) or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    _delete(path)


def _delete(directory: Path, *, quietly: bool = True) -> None:
    if directory.exists():
        import shutil  # it would slow the start of every command

        shutil.rmtree(directory, ignore_errors=quietly)


def hide_from_git(directory: Path) -> None:
    (directory / ".gitignore").write_bytes(_IGNORE_ALL)


def show_to_git(directory: Path) -> None:
    if (file := directory / ".gitignore").read_bytes() == _IGNORE_ALL:
        file.unlink()


@contextmanager
def staged_directory(path: Path) -> Iterator[Path]:
    """Yield a hidden directory to fill, which then becomes `path`. Raises FileExistsError if that is taken."""
    with writing_to(path), scratch_directory(path.parent) as stage:
        yield stage
        try:
            stage.rename(path)
        except OSError as error:
            if path.exists():
                raise FileExistsError(error.errno, "already exists", str(path)) from error
            raise


def remove_directory(path: Path) -> None:
    """Hide the directory first, so that no reader sees half of it."""
    if path.is_symlink():
        path.unlink()
        return
    with locked(path):
        hidden = path.rename(_temporary_in(path.parent))
        with suppress(OSError):  # a full disk must not stand in the way of making room
            (hidden / ".gitignore").unlink(missing_ok=True)  # it could be a link
            hide_from_git(hidden)
        _delete(hidden, quietly=False)


def copy_contents(source: Path, target: Path) -> None:
    """Copy a directory's files, following links. The copies are writable even if the originals are not."""
    import shutil

    children = [child for child in source.iterdir() if child.name not in ("__pycache__", ".git")]
    target.mkdir(exist_ok=True)
    for child in children:
        if child.name.startswith((TEMPORARY_PREFIX, RUNNING_PREFIX)):
            continue
        if child.is_dir():
            copy_contents(child, target / child.name)
        else:
            shutil.copyfile(child, target / child.name).chmod(child.stat().st_mode & 0o777 | 0o200)
