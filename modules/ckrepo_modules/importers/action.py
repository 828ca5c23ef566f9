"""import: reads another tool's result file into an experiment, whole or not at all."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ckrepo import CkError, Entry, Target, timer
from ckrepo.edits import create_entry
from ckrepo.errors import AlreadyExistsError
from ckrepo.gc_pause import paused_gc
from ckrepo.lookup import list_entries
from ckrepo.registry import registry
from ckrepo.terminal import count_of, say
from ckrepo_modules.common.point import is_failure
from ckrepo_modules.experiment.batches import EncodedPoints, add_encoded, read_stored_ids
from ckrepo_modules.experiment.destination import add_tags, open_for_recording
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document, open_document
from ckrepo_modules.importers.rows import Rows

_HOOK = "ck_importers"
_LAST_RESORT = "csv"  # nearly any text passes for it, so outside plugins are asked first
_MOST_WARNINGS = 10


def import_(
    target: Target,
    *,
    file: Path,
    format_: str | None = None,
    encoding: str | None = None,
    tags: list[str] | None = None,
    options: ImportOptions,
) -> dict[str, Any]:
    """Add another tool's results to an experiment, which is created if need be. Rows that it already has are skipped.

    Args:
        file: The result file, plain or gzipped; or asv's directory of results.
        format: asv, csv, google-benchmark, hyperfine, kernel-tuner, nvbench, pytest-benchmark, rocsparse, systemml,
            t4, or a plugin's. By default the content decides.
        encoding: The file's text encoding, if it is not Unicode; cp1252, say.
        tags: Tags to add to the experiment.
    """
    if not target.name or target.is_pattern:
        raise CkError("name one experiment to import to, as in experiment:NAME")
    chosen = (format_.lower(), registry().find_provided(_HOOK, format_.lower(), "import format")) if format_ else None
    described = str(file)
    with paused_gc():
        try:
            with timer("read file"):
                document = open_document(file, encoding)
                name, importer = chosen or _recognise(document)
                described, rows = f"{file} as {name}", Rows(document, name, importer, options)
                points = EncodedPoints((point["point"], point) for point in rows.points())
        except CkError as error:
            raise CkError(f"cannot import {described}: {error}") from error
        except RecursionError as error:
            raise CkError(f"cannot import {described}: it is nested too deeply") from error
        with timer("record"):
            entry, added, replaced = _store(target, points, rows)
    add_tags(entry, tags or ())
    for warning in document.warnings[:_MOST_WARNINGS]:
        say(f"warning: {file}: {warning}")
    counts = {"added": max(0, added - replaced), "replaced": replaced, "points_count": len(rows.keys)}
    read = {"format": name, "warnings": document.warnings, "roles": document.roles, "counters": document.counters}
    kinds = {
        kind: [name for name, tuned in rows.parameters.items() if tuned == (kind == "tunables")]
        for kind in ("parameters", "tunables")
    }
    return {**entry.identity(), **counts, "statuses": dict(rows.statuses), **read, **kinds}


def _recognise(document: Document) -> tuple[str, Importer]:
    names = []
    for name, importer in registry().each_provided(_HOOK):
        names.append(name)
        if name != _LAST_RESORT and importer.recognises(document):
            return name, importer
    if (importer := registry().find_provided(_HOOK, _LAST_RESORT, "import format")).recognises(document):
        return _LAST_RESORT, importer
    if document.looks_like_json and document.json_error:
        raise CkError(document.json_error)
    if document.has_keys("ConfigurationSpace"):
        raise CkError("it is a T1 file, which describes a space to tune and holds no results")
    if document.text.startswith("%%MatrixMarket"):
        raise CkError("it is a matrix; import it as dataset:NAME")
    raise CkError(f"it is in none of the known formats ({', '.join(sorted(names))}); --format=NAME shows why not")


def _store(target: Target, points: EncodedPoints, rows: Rows) -> tuple[Entry, int, int]:
    """The experiment, how many points it was given, and how many of another reading of the file it lost.

    A new experiment appears with its points in it, so a failure leaves no empty one.
    """
    if not list_entries(target):
        with suppress(AlreadyExistsError):
            return create_entry(target, fill=lambda staged: add_encoded(staged, points)), len(points.lines), 0
    entry = open_for_recording(str(target))
    known = read_stored_ids(entry)
    if known.ids >= rows.keys.keys():
        return entry, 0, 0
    from ckrepo_modules.importers.identity import find_overlap  # it loads the table, which a first import does not need

    present, stale, runs = find_overlap(entry, rows, known.turns.keys() - known.ids)
    if runs:
        again = rows.again(rows.options).points(runs) if len(present) < len(rows.keys) else ()
        points = EncodedPoints((point["point"], point) for point in again if point["point"] not in present)
    return entry, add_encoded(entry, points, replacing=stale, known=known), len(stale)


def show(result: dict[str, Any]) -> str:
    present = result["points_count"] - result["added"] - result["replaced"]
    failed = sum(count for status, count in result["statuses"].items() if is_failure(status))
    remarks = {"of the file's points failed": failed, "already stored": max(0, present)}
    remarks["replace those of an earlier import of this file"] = result["replaced"]
    notes = [f"{count:,} {remark}" for remark, count in remarks.items() if count]
    added = f"added {count_of(result['added'], 'point')} ({result['format']}) to {result['path']}"
    classes = [f"{kind}: {', '.join(result[kind])}" for kind in ("parameters", "tunables") if result[kind]]
    if roles := ", ".join(f"{column} as {role}" for column, role in result["roles"].items()):
        classes.insert(0, f"read {roles} (see --rename)")
    if counters := ", ".join(result["counters"]):
        classes.append(f"counters: {counters} (rows that differ only there are samples of one case; see --counters)")
    return "\n".join(["; ".join([added, *notes]), *classes])
