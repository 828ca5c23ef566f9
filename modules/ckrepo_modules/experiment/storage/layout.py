"""The names of an experiment's files, and the version of their format."""

import os
from contextlib import suppress
from operator import attrgetter
from typing import Any

from ckrepo import CkError, Entry
from ckrepo.entries import directory_to_write
from ckrepo.files import TEMPORARY_PREFIX, Stamp, stamp_of
from ckrepo.locks import locked

FORMAT = 2
SEGMENTS = "points"
META_RECORDS = "meta"
SET_ASIDE = "damaged"
RESTORE = "restore it from git or another copy"  # the remedy for a damaged file


class NewerFormatError(CkError):
    """A later release of ck-lite wrote the file."""


def check_format(record: Any, path: str) -> None:
    """Raises TypeError or KeyError if the record has no version."""
    if record["ck_lite_format"] > FORMAT:
        raise NewerFormatError(
            f"{path}: it has format {record['ck_lite_format']}, and this ck-lite reads up to {FORMAT}; upgrade ck-lite"
        )


def clear_leftovers(entry: Entry) -> None:
    """Delete what killed writes left. All writers hold the entry's lock, so while nobody does, none is in progress."""
    with suppress(OSError, CkError), locked(entry.path, alone=True, wait=False):
        for name in (SEGMENTS, META_RECORDS) if entry.writable else ():
            for path in directory_to_write(entry, name).glob(f"{TEMPORARY_PREFIX}*"):
                path.unlink()


def list_files(directory: str, suffix: str, prefix: str = "") -> list[os.DirEntry[str]]:
    """Regular files in the order of their names. Hidden ones are writes in progress."""
    try:
        with os.scandir(directory) as children:
            files = [
                child
                for child in children
                if (name := child.name).endswith(suffix) and name.startswith(prefix) and name[0] != "."
                if child.is_file()
            ]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(files, key=attrgetter("name"))


def list_segments(directory: str) -> list[os.DirEntry[str]]:
    return list_files(f"{directory}/{SEGMENTS}", ".jsonl")


def segment_stamps(entry: Entry) -> dict[str, Stamp]:
    return {file.name: stamp_of(file.stat()) for file in list_segments(entry.directory)}
