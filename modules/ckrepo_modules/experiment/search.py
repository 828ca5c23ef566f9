"""Finds a program's experiments in all repositories, at a cost that does not grow with their points."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from ckrepo import CkError, Entry, Target
from ckrepo.files import is_settled, stamp_of
from ckrepo.lookup import list_entries
from ckrepo_modules.experiment.storage.cache import cache_path, load_cached, store_cached
from ckrepo_modules.experiment.storage.contents import despite_compaction, read_headers
from ckrepo_modules.experiment.storage.layout import SEGMENTS
from ckrepo_modules.experiment.storage.spool import recover_spools


def find_experiments(program: str, source_hashes: Collection[str] = ()) -> list[Entry]:
    """Those that hold points of this program, or of one of these revisions under any name."""
    wanted, found = {program, *source_hashes}, []
    path = cache_path("search", "index")
    known, index = load_cached(path) or {}, {}  # directory -> its stamp, and its programs and revisions
    for entry in list_entries(Target("", "experiment", "")):
        with suppress(OSError, CkError):
            stamp = stamp_of(os.stat(f"{entry.directory}/{SEGMENTS}"))  # noqa: PTH116
            known_stamp, names = known.get(entry.directory, (None, ()))
            is_lasting = is_settled(stamp)
            if known_stamp != stamp:
                is_lasting &= not recover_spools(entry)  # a sweep that is running may yet be killed
                headers = despite_compaction(partial(read_headers, entry)).values()
                names = {name for header in headers for name in (*header.programs, *header.source_hashes)}
            index[entry.directory] = stamp if is_lasting else None, names
            if not wanted.isdisjoint(names):
                found.append(entry)
    if index != known:
        store_cached(path, index)
    return found
