"""Spools: where a running sweep keeps its points, outside the work tree, until they are sealed as a segment.

The writer holds a lock that the system drops when it dies. So an unlocked spool is what a killed run left.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from ckrepo import CkError, Entry, home
from ckrepo.names import derived_uid, random_uid
from ckrepo.terminal import say
from ckrepo_modules.experiment.storage.layout import list_files
from ckrepo_modules.experiment.storage.segments import Segment, header_line, make_header, read_segment, rewrite_segments


def spool_directory() -> Path:
    return home.state_dir() / "spool"


def any_spools() -> bool:
    return bool(list_files(str(spool_directory()), ".jsonl"))


def _key(entry: Entry) -> str:
    return derived_uid(os.path.realpath(entry.directory))


class Spool:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._size = 0
        self.path = spool_directory() / f"{_key(entry)}-{random_uid()}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        hidden = self.path.with_name(f".{self.path.name}")  # nobody may see it unlocked
        self._file = hidden.open("xb", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            self.append([header_line(make_header())])
            hidden.rename(self.path)
        except OSError:
            self._file.close()
            hidden.unlink()
            raise

    def append(self, lines: list[bytes]) -> None:
        """Write all the lines or none."""
        content = b"\n".join([*lines, b""])
        written = 0
        try:
            while written < len(content):
                written += os.pwrite(self._file.fileno(), content[written:], self._size + written)
        except OSError as error:
            self._file.truncate(self._size)
            raise OSError(error.errno, error.strerror, str(self.path)) from error
        self._size += written

    def seal(self) -> None:
        with self._file:
            _seal(self._entry, read_segment(str(self.path), sealed=False))
            self.path.unlink(missing_ok=True)


def _seal(entry: Entry, spooled: Segment) -> None:
    if spooled.damage:  # a power cut can leave anything in a file that was not synced
        say(f"warning: in what an interrupted run left for {entry}, {spooled.damage}")
    if spooled.points or spooled.choices:
        rewrite_segments(entry, [spooled])


def recover_spools(entry: Entry) -> list[Segment]:
    """Seal what killed runs left. Returns what stays spooled: running sweeps, and what cannot be sealed now."""
    waiting = []
    for file in list_files(str(spool_directory()), ".jsonl", _key(entry)):
        with suppress(FileNotFoundError), Path(file).open("rb") as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                waiting.append(read_segment(file.path, sealed=False))
                continue
            spooled = read_segment(file.path, sealed=False)
            try:
                entry.check_writable()
                _seal(entry, spooled)
                Path(file).unlink(missing_ok=True)
            except (OSError, CkError):
                waiting.append(spooled)
    return waiting


def settle(entry: Entry) -> None:
    """Put every acknowledged point into the entry. A running sweep seals them again, and readers drop repeats."""
    if entry.writable:
        for spooled in recover_spools(entry):
            _seal(entry, spooled)
