"""delete_points and compact."""

from collections import defaultdict
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.lookup import find_entry
from ckrepo.terminal import count_of
from ckrepo_modules.experiment.batches import mark_deleted
from ckrepo_modules.experiment.point_files import find_point_files
from ckrepo_modules.experiment.selection import Filters, match_point, narrow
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
        ours = set(ids)
        for files in find_point_files(entry):
            ours -= (theirs := ours.intersection(files.ids()))
            files.delete(theirs)
        mark_deleted(entry, sorted(ours))
    return {"deleted": [one for _, ids in chosen for one in ids]}


def _choose(entry: Entry, wanted: list[str], filters: Filters) -> tuple[Entry, list[str]]:
    entry.check_writable()
    table = Table.load([entry])
    held = {*table.column("point"), *(one for files in find_point_files(entry) for one in files.ids())}
    ids = {match_point(one, held, entry) for one in wanted} or held
    if filters.narrows:
        ids &= set(narrow(table, filters).column("point"))
    return entry, sorted(ids)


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
