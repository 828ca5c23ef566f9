"""Finds or creates the experiment that points go to, and tags it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.documents import merge_deeply
from ckrepo.edits import create_entry
from ckrepo.entries import directory_to_write, kind_of, with_tags
from ckrepo.errors import AlreadyExistsError
from ckrepo.locks import locked
from ckrepo.lookup import list_entries
from ckrepo.repos import repo_for_new_entry
from ckrepo_modules.experiment.storage.layout import SEGMENTS

_TRIES = 20


def open_for_recording(name: str) -> Entry:
    """The writable experiment `EXP`, `experiment:EXP` or `repo:experiment:EXP`, or else a new one."""
    with locked_for_recording(name) as entry:
        return entry


@contextmanager
def locked_for_recording(name: str, *, alone: bool = False) -> Iterator[Entry]:
    """As `open_for_recording`. It is not moved or removed before the block ends, and if `alone` nobody adds to it."""
    with ExitStack() as stack:
        for tries_left in reversed(range(_TRIES)):
            try:
                stack.enter_context(locked((entry := _find_or_create(name)).path, alone=alone))
                break
            except FileNotFoundError:  # it has just been moved
                if not tries_left:
                    raise
        entry.check_writable()
        segments = directory_to_write(entry, SEGMENTS)
        segments.mkdir(exist_ok=True)
        if not os.access(segments, os.W_OK):
            raise CkError(f"{segments} is read-only; make it writable, or record to another experiment")
        yield entry


def _find_or_create(name: str) -> Entry:
    target = Target.parse(name, "experiment")
    if target.module != "experiment" or not target.name or target.is_pattern:
        raise CkError(f"cannot record to {name!r}; name one experiment, as in EXP or REPO:experiment:EXP")
    if entry := next((entry for entry in list_entries(target) if entry.writable), None):
        return entry
    try:
        return create_entry(target)
    except AlreadyExistsError:  # it is read-only, or another process has just made it
        gone = Entry(repo_for_new_entry(target.repo), target.module, target.name)
        return max(list_entries(target), key=lambda entry: entry.writable, default=gone)


def add_tags(entry: Entry, tags: Sequence[str], meta: dict[str, Any] | None = None) -> None:
    """Add tags, and merge `meta` into the metadata. Nothing is written if nothing changes."""
    if (tags or meta) and (new := with_tags(merge_deeply(old := entry.meta, meta or {}), *tags)) != old:
        kind_of(entry.module).write_meta(entry, new)
