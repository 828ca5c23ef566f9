"""Reads an experiment's choices, at a cost that does not grow with its points."""

from functools import partial

from ckrepo import Entry
from ckrepo_modules.experiment.inferred_choices import infer_choices
from ckrepo_modules.experiment.storage.cache import entry_cache_path, load_cached, store_cached
from ckrepo_modules.experiment.storage.contents import (
    deleted_in,
    despite_compaction,
    latest_turns,
    living_points,
    read_headers,
)
from ckrepo_modules.experiment.storage.layout import segment_stamps
from ckrepo_modules.experiment.storage.records import Choice
from ckrepo_modules.experiment.storage.segments import CHOICES, FORMAT_1, MARKS, read_front, read_or_report


def read_choices(entry: Entry) -> list[Choice]:
    """An experiment's choices, less those whose winning point was deleted."""
    return despite_compaction(partial(_read_choices, entry))


def _read_choices(entry: Entry) -> list[Choice]:
    path, files = entry_cache_path("choices", entry), segment_stamps(entry)
    known_files, stored, known_sources, inferred = load_cached(path) or ({}, [], [], [])
    if known_files != files:
        holds = {path: set(header.holds) for path, header in read_headers(entry).items()}
        fronts = [read_front(path) for path in holds if holds[path] & {MARKS, CHOICES}]
        deleted = deleted_in(latest_turns(fronts))
        stored = [choice for front in fronts for choice in front.choices if choice["point"] not in deleted]
        old = [path for path in holds if FORMAT_1 in holds[path]]
        if known_sources != (sources := [*old, *sorted(deleted if old else ())]):
            segments = [segment for segment in map(read_or_report, old) if not segment.damage]
            inferred = infer_choices([point for point in living_points(segments) if point["point"] not in deleted])
        if files:
            store_cached(path, (files, stored, sources, inferred))
    return [*inferred, *stored]
