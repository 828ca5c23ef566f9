"""delete_points: deletes by a record, which a merge with an older copy keeps."""

from collections import defaultdict
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.lookup import find_entry
from ckrepo.terminal import count_of
from ckrepo_modules.experiment.batches import mark_deleted
from ckrepo_modules.experiment.point_files import find_point_files
from ckrepo_modules.experiment.selection import Filters, match_point, narrow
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


def show_deleted(result: dict[str, Any]) -> str:
    return f"deleted {count_of(len(result['deleted']), 'point')}"
