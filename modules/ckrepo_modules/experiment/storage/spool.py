"""Spools: where a running sweep keeps its points until they are sealed as a segment.

A spool lies in its experiment, hidden from git, so it goes wherever that goes. The writer holds a lock that the system
drops when it dies. So an unlocked spool is what a killed run left.
"""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

from ckrepo import CkError, Entry, home
from ckrepo.entries import directory_to_write
from ckrepo.files import RUNNING_PREFIX, hide_from_git, sync_directory
from ckrepo.locks import locked, take_lock
from ckrepo.names import derived_uid, random_uid
from ckrepo.terminal import say
from ckrepo_modules.experiment.storage.layout import SEGMENTS, list_files
from ckrepo_modules.experiment.storage.segments import Segment, header_line, make_header, read_segment, rewrite_segments

_FILE = "spool"
_SYNC_SECONDS = 1  # a sync takes longer than a small point


class Spool:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._size, self._next_sync = 0, 0.0
        with locked(entry.path):  # so nobody takes it for abandoned before it is locked
            directory = directory_to_write(entry, SEGMENTS) / (RUNNING_PREFIX + random_uid())
            directory.mkdir(parents=True)
            self.path = directory / _FILE
            hide_from_git(directory)
            self._file = (directory / "new").open("x+b", buffering=0)
            take_lock(self._file.fileno(), alone=True, wait=True)
            self.append([header_line(make_header())])
            (directory / "new").rename(self.path)
            for changed in (directory, directory.parent):
                sync_directory(changed)

    def append(self, lines: list[bytes]) -> None:
        """Write all the lines or none."""
        content = b"\n".join([*lines, b""])
        written = 0
        try:
            while written < len(content):
                written += os.pwrite(self._file.fileno(), content[written:], self._size + written)
            if self._size and time.monotonic() >= self._next_sync:
                os.fsync(self._file.fileno())
                self._next_sync = time.monotonic() + _SYNC_SECONDS
        except OSError as error:
            self._file.truncate(self._size)
            raise OSError(error.errno, error.strerror, str(self.path)) from error
        self._size += written

    def seal(self) -> None:
        """Into the experiment where it is now. One that was deleted by hand is made anew."""
        with self._file:
            spooled = read_segment(str(self.path), sealed=False, content=self._file.readall())
            while True:
                self.path = self._moved_to() or self.path
                entry = Entry(self._entry.repo, self._entry.module, self._entry.name, str(self.path.parents[2]))
                if not self._moved_to():
                    entry.path.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError), locked(entry.path):
                    if self._moved_to() in (None, self.path):
                        _seal(entry, spooled)
                        _delete(self.path)
                        return

    def _moved_to(self) -> Path | None:
        """Where the file is now, or None if it was deleted."""
        with suppress(OSError):
            if hasattr(fcntl, "F_GETPATH"):
                name = os.fsdecode(fcntl.fcntl(self._file, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
            else:
                name = str(Path(f"/proc/self/fd/{self._file.fileno()}").readlink())
            if (path := Path(name)).name == _FILE and path.exists():
                return path
        return None


def _seal(entry: Entry, spooled: Segment) -> None:
    if spooled.damage:  # a power cut can leave anything in a file that was not synced
        say(f"warning: in the points of an interrupted run of {entry}, {spooled.damage}")
    if spooled.points or spooled.choices:
        rewrite_segments(entry, [spooled])


def _delete(spool: Path) -> None:
    spool.unlink(missing_ok=True)
    if spool.name == _FILE:
        with suppress(OSError):
            for name in ("new", ".gitignore"):
                spool.with_name(name).unlink(missing_ok=True)
            spool.parent.rmdir()


def list_spools(entry: Entry) -> list[Path]:
    """With those that a release of format 1 kept in the state directory."""
    directory, names = f"{entry.directory}/{SEGMENTS}", []
    with suppress(OSError):
        names = [name for name in os.listdir(directory) if name.startswith(RUNNING_PREFIX)]  # noqa: PTH208
    spools = [Path(directory, name, _FILE) for name in names]
    old = list_files(f"{home.state_dir()}/spool", ".jsonl")
    return [
        *(path for path in spools if not path.is_symlink() and not path.parent.is_symlink()),
        *(Path(file) for file in old if file.name.startswith(derived_uid(os.path.realpath(entry.directory)))),
    ]


def _is_running(spool: Path) -> bool:
    try:
        with suppress(FileNotFoundError), spool.open("rb") as stream:
            take_lock(stream.fileno(), alone=False, wait=False)
    except BlockingIOError:
        return True
    return False


def recover_spools(entry: Entry) -> list[Segment]:
    """Seal what killed runs left. Returns what stays spooled: running sweeps, and what cannot be sealed now."""
    waiting = []
    for path in list_spools(entry):
        try:
            is_running = _is_running(path)
            spooled = read_segment(str(path), sealed=False)
        except OSError:  # its run is starting or ending, or was killed just then
            with suppress(OSError), locked(entry.path, alone=True, wait=False):
                if entry.writable and not path.exists():
                    _delete(path)
            continue
        with suppress(OSError, CkError):
            if entry.writable and not is_running:
                with locked(entry.path):
                    _seal(entry, spooled)
                    _delete(path)
                continue
        waiting.append(spooled)
    return waiting


def settle(entry: Entry) -> None:
    """Put every acknowledged point into the entry. A running sweep seals them again, and readers drop repeats."""
    if entry.writable:
        for spooled in recover_spools(entry):
            _seal(entry, spooled)


def hand_over(entry: Entry, successor: Entry | None) -> None:
    recover_spools(entry)
    for path in filter(_is_running, list_spools(entry)):
        if successor is None or path.name != _FILE:
            raise CkError(f"a run is recording to {entry.cid}; wait for it to end, or stop it")
        (segments := directory_to_write(successor, SEGMENTS)).mkdir(exist_ok=True)
        path.parent.rename(segments / path.parent.name)
