"""A file that is imported again with other flags gives other points. Those of its earlier reading must then go.

Each import notes its flags. Reading the present file with them again gives the ids that its rows got then.
"""

from collections import defaultdict
from collections.abc import Container
from dataclasses import replace
from typing import Any

import msgspec

from ckrepo import CkError, Entry
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.finishing import COUNTERS, FLAGS, Finisher
from ckrepo_modules.importers.renaming import read_renamed

_LABELS = ("program", "variant", "device", "constants")
_TIME_FLAGS = ("unit", "decimal", "time", "rename", "ignore")  # the first two change a time, the others its column


def read_otherwise(entry: Entry, importer: Importer, now: Finisher, ids: Container[str]) -> list[str]:
    """The experiment's points that are rows of this file, though not among its present `ids`.

    A few rows may agree with another file's by chance. So an earlier import counts only if this file has most of its
    rows, or under other labels all of them.
    """
    table = Table.load([entry])
    points, statuses, times, runs = map(table.column, ("point", "status", "time_ms", "run_id"))
    distinct = {id(one): one for one in table.provenances}
    readings = {key: one.get("details", {}) for key, one in distinct.items() if now.reads_unlike(one)}
    keys = {key: repr((details.get(FLAGS), details.get(COUNTERS))) for key, details in readings.items()}
    imports = defaultdict(list)
    for row, provenance in enumerate(table.provenances):
        if id(provenance) in readings:
            imports[keys[id(provenance)], runs[row]].append(row)
    present_times, stale = {None, *now.times}, []
    reread: dict[str, set[str]] = {}
    for (key, _), rows in imports.items():
        if all(points[row] in ids for row in rows):
            continue
        details = readings[id(table.provenances[rows[0]])]
        for then in _earlier_options(details, now.options):
            relabelled = any(getattr(then, label) != getattr(now.options, label) for label in _LABELS)
            if relabelled and (_is_next_column(then, now) or all(statuses[row] != "ok" for row in rows)):
                continue
            needed = len(rows) if relabelled else len(rows) // 2 + 1
            retimed = any(
                getattr(then, flag) != getattr(now.options, flag) for flag in _TIME_FLAGS[: 2 if relabelled else None]
            )
            if not retimed and sum(times[row] in present_times for row in rows) < needed:
                continue
            if (known := f"{key}{then}") not in reread:
                reread[known] = _ids(importer, now, then, literal=FLAGS not in details)
            if len(found := [points[row] for row in rows if points[row] in reread[known]]) >= needed:
                stale += [point for point in found if point not in ids]
                break
    return stale


def _earlier_options(details: dict[str, Any], new: ImportOptions) -> list[ImportOptions]:
    """The first release noted no flags. For its points, try the present ones, then only those for measurements."""
    counters = details.get(COUNTERS) or ["none"]
    if FLAGS not in details:
        bare = ImportOptions(new.time, new.unit, new.metrics, counters=counters, decimal=new.decimal)
        return [replace(new, rename=None, constants=None, dates=None, counters=counters), bare]
    try:
        return [msgspec.convert(details[FLAGS] | {"counters": counters}, ImportOptions)]
    except (msgspec.ValidationError, TypeError):
        return []


def _is_next_column(then: ImportOptions, now: Finisher) -> bool:
    """A sheet that has a column for each variant is imported once for each, and that is no correction."""
    return then.time != now.options.time or (not now.times and then.metrics != now.options.metrics)


def _ids(importer: Importer, now: Finisher, options: ImportOptions, *, literal: bool) -> set[str]:
    document = Document(now.document.name, now.document.text)
    document.literal = literal
    try:
        batches = Finisher(document, now.format, options).finish(read_renamed(importer, document, options))
        return {point["point"] for batch in batches for point in batch}
    except CkError:  # those flags were for another file
        return set()
