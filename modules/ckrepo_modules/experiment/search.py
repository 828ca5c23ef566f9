"""Finds a program's experiments and choices in all repositories, at a cost that does not grow with their points."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from ckrepo import CkError, Entry, Target
from ckrepo.files import Stamp, is_settled, stamp_of
from ckrepo.lookup import list_entries
from ckrepo.names import derived_uid
from ckrepo_modules.experiment.inferred_choices import infer_choices
from ckrepo_modules.experiment.storage.cache import cache_path, load_cached, store_cached
from ckrepo_modules.experiment.storage.contents import despite_compaction, latest_turns, living_points
from ckrepo_modules.experiment.storage.layout import SEGMENTS, list_segments
from ckrepo_modules.experiment.storage.records import Choice
from ckrepo_modules.experiment.storage.segments import (
    CHOICES,
    FORMAT_1,
    MARKS,
    Header,
    read_front,
    read_header,
    read_or_report,
)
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
                headers = despite_compaction(partial(_headers, entry)).values()
                names = {name for header in headers for name in (*header.programs, *header.source_hashes)}
            index[entry.directory] = stamp if is_lasting else None, names
            if not wanted.isdisjoint(names):
                found.append(entry)
    if index != known:
        store_cached(path, index)
    return found


def choices_path(entry: Entry, form: str) -> Path:
    return cache_path("choices", f"{derived_uid(os.path.realpath(entry.directory))}-{form}")


def segment_stamps(entry: Entry) -> dict[str, Stamp]:
    return {file.name: stamp_of(file.stat()) for file in list_segments(entry.directory)}


def read_choices(entry: Entry) -> list[Choice]:
    """An experiment's choices, less those whose winning point was deleted."""
    return despite_compaction(partial(_read_choices, entry))


def _read_choices(entry: Entry) -> list[Choice]:
    path, files = choices_path(entry, "all"), segment_stamps(entry)
    known_files, stored, known_sources, inferred = load_cached(path) or ({}, [], [], [])
    if known_files != files:
        holds = {path: set(header.holds) for path, header in _headers(entry).items()}
        fronts = [read_front(path) for path in holds if holds[path] & {MARKS, CHOICES}]
        deleted = {point for point, turn in latest_turns(fronts).items() if turn % 2}
        stored = [choice for front in fronts for choice in front.choices if choice["point"] not in deleted]
        old = [path for path in holds if FORMAT_1 in holds[path]]
        if known_sources != (sources := [*old, *sorted(deleted if old else ())]):
            segments = [segment for segment in map(read_or_report, old) if not segment.damage]
            inferred = infer_choices([point for point in living_points(segments) if point["point"] not in deleted])
        if files:
            store_cached(path, (files, stored, sources, inferred))
    return [*inferred, *stored]


def _headers(entry: Entry) -> dict[str, Header]:
    headers = {}
    for file in list_segments(entry.directory):
        with suppress(ValueError, PermissionError, CkError):
            headers[file.path] = read_header(file.path)
    return headers
