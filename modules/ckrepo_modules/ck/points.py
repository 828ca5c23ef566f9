"""list_points and load_point, as in CK."""

from collections.abc import Sequence
from typing import Any

from ckrepo import CkError, Entry
from ckrepo.documents import strict_json
from ckrepo.errors import describe_os_error
from ckrepo.names import matches
from ckrepo.terminal import count_of, say
from ckrepo_modules.ck.documents import ck_documents, flat_identity
from ckrepo_modules.ck.point_files import ck_point_files, read_ck_file
from ckrepo_modules.ck.views import update_views
from ckrepo_modules.common.point import UNNAMED_VARIANT
from ckrepo_modules.entry.queries import holds
from ckrepo_modules.experiment.columns import no_columns
from ckrepo_modules.experiment.copies import tell_of_other_copies
from ckrepo_modules.experiment.selection import Filters, match_point, narrow, newest_runs
from ckrepo_modules.experiment.storage.layout import list_segments
from ckrepo_modules.experiment.storage.spool import list_spools
from ckrepo_modules.experiment.table import Table

_OWN_CASE = "case of its own"


def list_points(
    entry: Entry,
    *,
    filters: Filters,
    failed: bool = False,
    all_: bool = False,
    point: str | None = None,
    prune_by_features: dict[str, Any] | None = None,
    skip_subpoints: bool = False,
) -> dict[str, Any]:
    """List the ids of points, and return the directory that holds a ckp-ID.flat.json for each.

    Of the points that CK wrote it lists all. Of ck-lite's it lists the newest run of each case, if that is ok.

    Args:
        failed: List failed and skipped points too.
        all: List older runs too.
        point: Return this point's subpoints too.
        prune_by_features: Keep the points whose features_flat.json is this dict.
        skip_subpoints: Accepted as in CK.
    """
    tell_of_other_copies(entry)
    ours, theirs = ours_and_theirs(entry, filters)
    ours = _current(ours, failed or bool(filters.status), all_)
    if prune_by_features:
        theirs, ours = _pruned(theirs, ours, prune_by_features)
    purpose = repr((filters, failed, all_, prune_by_features))
    try:
        path = update_views(entry, ours, theirs, purpose) if len(ours) else entry.path
    except OSError as error:
        advice = "list_points writes CK's files to the cache; `table` gives the points without them"
        raise CkError(f"{describe_os_error(error)}; {advice}") from error
    points = sorted([*theirs, *ours.column("point")])
    parts = theirs.get(point, ["0001"]) if point and point in points else ()
    return {
        "points": points,
        "points_count": len(points),
        "path": str(path),
        "dict": entry.meta,
        "subpoints": [part for part in parts if part.isdecimal()],
        "warnings": ours.warnings,
    }


def ours_and_theirs(entry: Entry, filters: Filters) -> tuple[Table, dict[str, dict[str, str]]]:
    """The table of our points, and the files of CK's, which are read only if a filter needs their values."""
    theirs = ck_point_files(entry)
    if theirs and not filters.narrows and not list_segments(entry.directory) and not list_spools(entry):
        return Table([entry], no_columns()), theirs
    table = narrow(Table.load([entry]), filters)
    ids = table.column("point")
    ours = table.filter(point not in theirs for point in ids)
    return ours, {point: theirs[point] for point in ids if point in theirs} if filters.narrows else theirs


def _current(table: Table, failed: bool, older: bool) -> Table:
    if not older:
        # A point that was added with no choices or features is of no case, so no later one replaces it.
        settings = zip(
            table.keys(["point", "origin", "variant"]), table.keys([*table.parameters, *table.tunables]), strict=True
        )
        apart = [
            point if (origin, variant) == ("added", UNNAMED_VARIANT) and values.count(None) == len(values) else None
            for (point, origin, variant), values in settings
        ]
        table = newest_runs(table.with_columns({_OWN_CASE: apart}, table.names), [_OWN_CASE])
    if failed:
        return table
    passed = table.filter(status == "ok" for status in table.column("status"))
    if left_out := len(table) - len(passed):
        say(f"left out {count_of(left_out, 'failed or skipped point')}; --failed lists them")
    return passed


def same_features(
    held: dict[str, Any], wanted: dict[str, Any], ignored: Sequence[str] = (), *, ignore_case: bool = False
) -> bool:
    """As in CK, a missing key equals an empty text."""
    keys = (key for key in held.keys() | wanted.keys() if not any(matches(pattern, key) for pattern in ignored))
    return all(holds(held.get(key, ""), wanted.get(key, ""), ignore_case) for key in keys)


def _pruned(
    theirs: dict[str, dict[str, str]], ours: Table, features: dict[str, Any]
) -> tuple[dict[str, dict[str, str]], Table]:
    theirs = {
        point: parts
        for point, parts in theirs.items()
        if "features_flat" in parts and same_features(read_ck_file(parts["features_flat"]), features)
    }
    return theirs, ours.filter(same_features(flat_identity(point), features) for point in ours.points())


def load_point(
    entry: Entry,
    *,
    point: str | None = None,
    point_uid: str | None = None,
    point_idx: int | None = None,
    subpoint: str | None = None,
    add_pipeline: bool = False,
) -> dict[str, Any]:
    """Show one point. `dict` holds it in CK's form, and `record` in ck-lite's.

    Args:
        point: The point's id, or the start of it. It can be left out if there is only one.
        point_uid: The same as --point.
        point_idx: The point's place in the output of list_points, from 0.
        subpoint: Load this subpoint alone, such as 0001.
        add_pipeline: Return the experiment's pipeline.json too.
    """
    table, theirs = Table.load([entry]), ck_point_files(entry)
    ids = table.column("point")
    if wanted := point_uid or point:
        chosen = match_point(wanted, {*ids, *theirs}, entry)
    else:
        ours = table.filter(one not in theirs for one in ids)
        listed = ids if len(ids) == 1 else [*theirs, *_current(ours, failed=False, older=False).column("point")]
        chosen = _point_at(sorted(listed), point_idx, entry)
    record = table.points([ids.index(chosen)])[0] if chosen in ids else None
    if record is None or chosen in theirs:
        parts = {part: read_ck_file(path) for part, path in theirs[chosen].items()}
    else:
        parts = ck_documents(record)
    if subpoint:
        parts = {part: content for part, content in parts.items() if not part.isdecimal() or part == subpoint.zfill(4)}
    meta, pipeline = entry.meta, entry.path / "pipeline.json"
    return {
        "point": chosen,
        "dict": parts,
        "record": record,
        "pipeline": read_ck_file(str(pipeline)) if add_pipeline and pipeline.is_file() else {},
        "pipeline_uoa": meta.get("pipeline_uoa", ""),
        "pipeline_uid": meta.get("pipeline_uid", ""),
    }


def _point_at(listed: list[str], index: int | None, entry: Entry) -> str:
    if index is None and len(listed) != 1:
        raise CkError(f"{entry} lists {count_of(len(listed), 'point')}; choose one with --point or --point-idx")
    if not 0 <= (index or 0) < len(listed):
        raise CkError(f"--point-idx={index} is out of range: {entry} lists {count_of(len(listed), 'point')}")
    return listed[index or 0]


def show_points(result: dict[str, Any]) -> str:
    return "\n".join(result["points"])


def show_point(result: dict[str, Any]) -> str:
    return strict_json(result["record"] or result["dict"])
