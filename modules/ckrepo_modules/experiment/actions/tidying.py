"""delete_points and compact."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.entries import EntryKind
from ckrepo.lookup import find_entry
from ckrepo.terminal import count_of
from ckrepo_modules.experiment.actions.ck_points import match_point
from ckrepo_modules.experiment.ck.reading import ck_point_files
from ckrepo_modules.experiment.recording import mark_deleted
from ckrepo_modules.experiment.selection import Filters, narrow
from ckrepo_modules.experiment.storage.compaction import compact_segments
from ckrepo_modules.experiment.storage.contents import despite_compaction
from ckrepo_modules.experiment.storage.layout import list_segments
from ckrepo_modules.experiment.table import Table


def delete_points(
    target: Target, *, filters: Filters, points: list[Any] | None = None, point: list[str] | None = None
) -> dict[str, Any]:
    """Delete the points that are named, or that the filters keep.

    Args:
        points: Ids, or the items of `points` that `get` returned.
        point: The same as --points.
    """
    named: dict[Target, list[str]] = defaultdict(list)
    for item in (*(points or ()), *(point or ())):
        if isinstance(item, dict):
            repo, name = item.get("repo_uoa") or item.get("repo_uid"), item.get("data_uoa") or item.get("data_uid")
            owner = Target(str(repo or target.repo), "experiment", str(name or target.name))
            named[owner].append(str(item.get("point_uid", "")))
        else:
            named[target].append(str(item))
    if points is None and point is None:
        if not filters.narrows:
            raise CkError(f"say which points, with --point=ID or --where=EXPR; `ck-lite rm {target}` deletes them all")
        named[target] = []
    # Everything is checked first, so that a mistake deletes nothing.
    chosen = [_choose(find_entry(owner), ids, filters) for owner, ids in named.items()]
    for entry, ids in chosen:
        theirs = ck_point_files(entry)
        mark_deleted(entry, [one for one in ids if one not in theirs])
        _delete_ck_points(entry, theirs, [one for one in ids if one in theirs])
    return {"deleted": [one for _, ids in chosen for one in ids]}


def _choose(entry: Entry, wanted: list[str], filters: Filters) -> tuple[Entry, list[str]]:
    entry.check_writable()
    table = Table.load([entry])
    held = {*table.column("point"), *ck_point_files(entry)}
    ids = {match_point(one, held, entry) for one in wanted} or held
    if filters.narrows:
        ids &= set(narrow(table, filters).column("point"))
    return entry, sorted(ids)


def _delete_ck_points(entry: Entry, theirs: dict[str, dict[str, str]], ids: list[str]) -> None:
    """As CK does it: the files go, and the count in the metadata follows."""
    for point in ids:
        for path in theirs[point].values():
            Path(path).unlink(missing_ok=True)
    if ids and "points" in (meta := entry.read_cm("meta.json")):
        EntryKind().write_meta(entry, meta | {"points": str(len(theirs) - len(ids))})


def compact(entry: Entry) -> dict[str, Any]:
    """Merge an experiment's small segments into one, and drop what deleted points left in them."""
    entry.check_writable()
    before, bytes_before = _extent(entry)
    compact_segments(entry)
    after, bytes_after = _extent(entry)
    return {
        "segments_before": before,
        "segments_after": after,
        "bytes_before": bytes_before,
        "bytes_after": bytes_after,
    }


def _extent(entry: Entry) -> tuple[int, int]:
    sizes = despite_compaction(lambda: [file.stat().st_size for file in list_segments(entry.directory)])
    return len(sizes), sum(sizes)


def show_deleted(result: dict[str, Any]) -> str:
    return f"deleted {count_of(len(result['deleted']), 'point')}"


def show_compacted(result: dict[str, Any]) -> str:
    before, after = (
        f"{count_of(result[f'segments_{when}'], 'segment')} of {result[f'bytes_{when}']:,} bytes"
        for when in ("before", "after")
    )
    return f"nothing to merge: {before}" if before == after else f"{before} became {after}"
