"""Whole points: those of one experiment, or those of one program from all of them."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

from ckrepo import CkError, Entry, Target, timer
from ckrepo.files import is_settled, stamp_of
from ckrepo.lookup import list_entries
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.point_files import find_point_files, read_point_files
from ckrepo_modules.experiment.storage.cache import cache_path, load_cached, store_cached
from ckrepo_modules.experiment.storage.contents import despite_compaction, living_points, read_segments, report_damage
from ckrepo_modules.experiment.storage.layout import SEGMENTS, list_segments
from ckrepo_modules.experiment.storage.segments import Segment, read_header, read_or_report
from ckrepo_modules.experiment.storage.spool import any_spools, recover_spools

_MARKS = "marks"

# Directory of segments -> (its stamp, program or source hash -> the segments that hold it).
_Index = dict[str, tuple[Any, dict[str, list[str]]]]


def read_points(entry: Entry) -> list[Point]:
    """Every point, CK's first and then ours, oldest first. Points of one run share their `provenance` dict."""
    theirs, damage = read_point_files(find_point_files(entry))
    report_damage(entry, damage)
    return [*theirs, *living_points(read_segments(entry))]


def find_points(*, source_hashes: Collection[str] = (), program: str = "") -> list[tuple[Entry, Point]]:
    """From all repositories, the points that have one of these hashes or this program, without their samples.

    Damaged segments are passed over, since a value in them may be wrong.
    """
    wanted = {*(f"source {source}" for source in source_hashes), f"program {program}"}
    with timer("search records"):
        path = cache_path("search", "index")
        known: _Index = load_cached(path) or {}
        index: _Index = {}
        spooled = any_spools()
        found = []
        for entry in list_entries(Target("", "experiment", "")):
            with suppress(OSError, CkError):
                segments = recover_spools(entry) if spooled else []
                segments += despite_compaction(partial(_segments_with, wanted, entry, known, index))
                found += [
                    (entry, _without_samples(point))
                    for point in (living_points(segments) if segments else ())
                    if point["provenance"].get("source_hash") in source_hashes
                    or (program and point.get("program") == program)
                ]
        if index != known:
            store_cached(path, index)
    return found


def _segments_with(wanted: set[str], entry: Entry, known: _Index, index: _Index) -> list[Segment]:
    directory = f"{entry.directory}/{SEGMENTS}"
    try:
        status = os.stat(directory)  # noqa: PTH116
    except FileNotFoundError:
        return []
    stamp, holders = known.get(directory, (None, {}))
    if stamp != stamp_of(status):
        stamp = stamp_of(status) if is_settled(stamp_of(status)) else None
        holders = _index_segments(entry)
    index[directory] = stamp, holders
    names = {name for key in wanted for name in holders.get(key, ())}
    if not names:
        return []
    segments = [read_or_report(f"{directory}/{name}") for name in sorted({*names, *holders.get(_MARKS, ())})]
    return [Segment([], marks=segment.marks) if segment.damage else segment for segment in segments]


def _index_segments(entry: Entry) -> dict[str, list[str]]:
    holders: dict[str, list[str]] = {}
    for file in list_segments(entry.directory):
        with suppress(ValueError, PermissionError, CkError):
            header = read_header(file.path)
            keys = [f"program {name}" for name in header.programs] + [f"source {one}" for one in header.source_hashes]
            for key in keys + [_MARKS] * header.has_marks:
                holders.setdefault(key, []).append(file.name)
    return holders


def _without_samples(point: Point) -> Point:
    point["samples"] = {}
    point.pop("processes", None)
    return point
