"""The statistics that SystemML and SystemDS print with `-stats`: one table for each run of a script."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ckrepo import CkError
from ckrepo.timers import TimerRow
from ckrepo_modules.common.point import NO_PROVENANCE, Point
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.systemml_table import TIME, read_table, to_milliseconds

_TITLE = re.compile(r"^[ \t]*+Heavy hitter instructions\b.*\n?", re.MULTILINE | re.IGNORECASE)
_HEADING = re.compile(r"System(?:DS|ML) (Federated )?Statistics", re.IGNORECASE)
_TOTAL = re.compile(rf"Total (elapsed|compilation|execution) time:\s*+({TIME})\s*+sec", re.IGNORECASE)
_TOTAL_METRICS = {"elapsed": "time_ms", "compilation": "compile_time_ms", "execution": "execution_time_ms"}


def recognises(document: Document) -> bool:
    return not document.looks_like_json and _TITLE.search(document.text) is not None


def read(document: Document, options: ImportOptions) -> Iterator[Point]:
    """Each table gives a point for the script, which holds the table, and one for each instruction.

    With -fedStats, a run ends in a second table. It sums up the federated workers, and is no run of its own.
    """
    sections = _TITLE.split(document.text)
    if len(sections) == 1:
        raise CkError("no line starts with 'Heavy hitter instructions'; run the script with -stats")
    run = 0
    for number in range(1, len(sections)):
        rows, doubts = read_table(sections[number].split("\n"))
        for doubt in doubts:
            document.warn(f"table {number}: {doubt}")
        totals = {_TOTAL_METRICS[kind.lower()]: to_milliseconds(t) for kind, t in _TOTAL.findall(sections[number - 1])}
        of_workers = any(_HEADING.findall(sections[number - 1])[-1:])
        run += not of_workers
        script = [_script(rows, totals)] if rows or totals else []
        for point in (*script, *_instructions(rows)):
            point["variant"] = f"workers: {point['variant']}" if of_workers else point["variant"]
            point["processes"] = [run] * len(point["samples"].get("time_ms", ()))  # a run is a process of its own
            yield point


def _script(rows: list[TimerRow], totals: dict[str, float]) -> Point:
    # Workers and embedded runs print 0.000. The rows cannot stand in for it, since they include each other.
    metrics = {name: value for name, value in totals.items() if totals.get("time_ms")}
    point = fields.measured("script", {}, [metrics["time_ms"]] if metrics else [], metrics, NO_PROVENANCE)
    point["timers"] = rows
    return point


def _instructions(rows: list[TimerRow]) -> Iterator[Point]:
    seen = Counter[str]()
    for row in rows:
        seen[row["name"]] += 1
        params: dict[str, Any] = {"occurrence": seen[row["name"]]} if seen[row["name"]] > 1 else {}
        time_ms = float(round(1e3 * row["seconds"]))
        yield fields.measured(row["name"], params, [time_ms], {"count": float(row["count"])}, NO_PROVENANCE)


IMPORTER = Importer(recognises, read)
