"""`cp` or `mv` of an experiment onto its namesake."""

from pathlib import Path
from typing import Any

from ckrepo import CkError, Entry
from ckrepo.entries import kind_of, merge_meta
from ckrepo.files import copy_contents, hide_from_git, scratch_directory, writing_to
from ckrepo.locks import locked
from ckrepo.terminal import say
from ckrepo_modules.experiment.storage.metadata import list_changes
from ckrepo_modules.repo.merge import apply_merge, plan_merge


def unite(entry: Entry, existing: Entry) -> None:
    """Give `existing` the points, deletions, metadata and other files of `entry`."""
    existing.check_writable()
    kind, meta = kind_of(existing.module), _joint_meta(entry, existing)
    with writing_to(existing.path), locked(existing.path), scratch_directory(existing.path.parent) as scratch:
        hide_from_git(scratch)
        copy = Entry(entry.repo, entry.module, entry.name, f"{scratch}/copy")
        copy_contents(entry.path, copy.path)
        merge = plan_merge(copy, existing)
        if merge.differing:
            raise _conflict(str(merge.differing[0]), entry, existing)
        changed = apply_merge(merge, overwrite=False) != "unchanged"
        if meta and meta != kind.read_meta(existing):
            kind.write_meta(existing, meta)
            changed = True
    say(f"{existing.cid} " + ("exists, so the two were merged" if changed else "already has all of these points"))


def _joint_meta(entry: Entry, existing: Entry) -> dict[str, Any]:
    """What `existing` must be given, beyond the records of changes. Values that the two were given apart must agree."""
    ours, theirs = ({Path(path).name for path in list_changes(one)} for one in (entry, existing))
    same_start = entry.read_cm("meta.json") == existing.read_cm("meta.json")
    if same_start and (ours <= theirs or theirs <= ours):
        return {}
    first, second = (kind_of(one.module).read_meta(one) for one in (existing, entry))
    joint, other_way = merge_meta(second, first), merge_meta(first, second)
    for key in joint.keys() - {"tags"}:
        if joint[key] != other_way[key]:
            raise _conflict(f"the metadata's {key!r}", entry, existing)
    return {} if same_start else joint


def _conflict(what: str, entry: Entry, existing: Entry) -> CkError:
    return CkError(
        f"nothing was copied, since {what} differs between {entry.cid} and {existing.cid}; "
        "make the two alike, or give the copy another name"
    )
