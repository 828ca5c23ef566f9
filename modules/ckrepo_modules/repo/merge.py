"""Plans how a received entry joins a repository, and carries that out."""

import filecmp
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from ckrepo import CkError, Entry
from ckrepo.aliases import offer_aliases
from ckrepo.entries import kind_of, merge_meta
from ckrepo.files import TEMPORARY_PREFIX
from ckrepo.locks import locked
from ckrepo.names import random_uid

# Which entry this is, and when it was made: the copy that is here keeps its own.
_BOOKKEEPING = {Path(".cm/info.json"), Path(".cm/updates.json")}
_META = Path(".cm/meta.json")


@dataclass
class Merge:
    """Paths are relative to the entry."""

    received: Entry
    existing: Entry
    is_new: bool = False
    missing: list[Path] = field(default_factory=list)
    differing: list[Path] = field(default_factory=list)
    meta: dict[str, object] = field(default_factory=dict)  # an experiment's, where CK wrote it to meta.json


def plan_merge(received: Entry, existing: Entry) -> Merge:
    """Reads, and changes nothing."""
    if not existing.path.exists():
        return Merge(received, existing, is_new=True)
    existing.check_writable()
    merge = Merge(received, existing)
    real = existing.path.resolve()
    for theirs in sorted(path for path in received.path.rglob("*") if path.is_file()):
        name = theirs.relative_to(received.path)
        ours = existing.path / name
        if ours.is_file() and (name in _BOOKKEEPING or _same_content(ours, theirs)):
            continue
        if ours.is_dir() or any((existing.path / parent).is_file() for parent in name.parents):
            raise CkError(f"{name} of {existing.cid} is a file on one side and a directory on the other; rename yours")
        if not ours.parent.resolve().is_relative_to(real):
            raise CkError(f"{ours.parent} is a link out of the entry, and nothing is unpacked through one")
        if not ours.exists():
            merge.missing.append(name)
        elif name == _META and received.read_cm("meta.json") == existing.read_cm("meta.json"):
            continue
        elif name == _META and existing.module == "experiment":
            merge.meta = received.read_cm("meta.json")
        else:
            merge.differing.append(name)
    return merge


def _same_content(ours: Path, theirs: Path) -> bool:
    """git may have changed the line ends of an experiment's records, which changes nothing in them."""
    if filecmp.cmp(ours, theirs, shallow=False):
        return True
    return ours.suffix in (".json", ".jsonl") and ours.read_bytes().splitlines() == theirs.read_bytes().splitlines()


def apply_merge(merge: Merge, *, overwrite: bool) -> str:
    """Returns added, merged or unchanged."""
    received, existing = merge.received, merge.existing
    if merge.is_new:
        existing.uid = received.uid
        _put(received.path, existing.path)
        offer_aliases(existing)
        return "added"
    names = merge.missing + merge.differing * overwrite
    with locked(existing.path):
        for name in names:
            _put(received.path / name, existing.path / name)
    gained_meta = bool(merge.meta) and _add_meta(existing, merge.meta)
    return "merged" if names or gained_meta else "unchanged"


def _add_meta(existing: Entry, theirs: dict[str, object]) -> bool:
    """Tags and keys are added; where both have a key, ours stays."""
    if (both := merge_meta(theirs, ours := existing.meta)) != ours:
        kind_of(existing.module).write_meta(existing, both)
    return both != ours


def _put(source: Path, target: Path) -> None:
    """It appears in one step, from another file system too."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, hidden := target.with_name(TEMPORARY_PREFIX + random_uid()))
    hidden.replace(target)
