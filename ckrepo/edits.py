"""Creates, copies, moves and removes entries, each in one step as readers see it."""

import errno
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ckrepo.aliases import offer_aliases, remove_aliases
from ckrepo.entries import Entry, kind_of
from ckrepo.errors import AlreadyExistsError, CkError
from ckrepo.files import copy_contents, hide_from_git, remove_directory, show_to_git, staged_directory
from ckrepo.locks import locked
from ckrepo.names import Target, check_alias, is_uid, random_uid
from ckrepo.repos import repo_for_new_entry


def create_entry(
    target: Target,
    meta: dict[str, Any] | None = None,
    *,
    fill: Callable[[Entry], object] | None = None,
    uid: str | None = None,
    title: str | None = None,
) -> Entry:
    """Make an entry. `fill` adds its files while it is still hidden; a `meta` of None keeps what `fill` wrote."""
    entry = _vacancy(target, uid)
    kind = kind_of(entry.module)
    try:
        with staged_directory(entry.path) as stage:
            staged = Entry(entry.repo, entry.module, entry.name, str(stage))
            staged.uid = entry.uid
            hide_from_git(stage)
            if fill:
                fill(staged)
            kind.write_info(staged, title)
            if meta is not None or not (stage / ".cm" / "meta.json").exists():
                kind.write_meta(staged, meta or {})
            show_to_git(stage)
    except FileExistsError as error:
        raise AlreadyExistsError(f"{entry.cid} already exists") from error
    offer_aliases(entry)
    return entry


def copy_entry(entry: Entry, target: Target, *, uid: str | None = None) -> Entry:
    kind = kind_of(entry.module)

    def fill(copy: Entry) -> None:
        copy_contents(entry.path, copy.path)
        kind.complete_copy(copy)

    with locked(entry.path):
        kind.settle(entry)
        if existing := _namesake(entry, target):
            kind.unite(entry, existing)
        return existing or create_entry(target, fill=fill, uid=uid)


def move_entry(entry: Entry, target: Target) -> Entry:
    entry.check_writable()
    kind, existing = kind_of(entry.module), _namesake(entry, target)
    # Two opposite moves take the locks in one order, so neither waits for ever.
    first, last = sorted([entry.path.resolve(), (existing or entry).path.resolve()])
    with locked(first, alone=True), locked(last, alone=True):
        kind.settle(entry)
        moved = existing or _vacancy(target, entry.uid, leaving=entry)
        moved.path.parent.mkdir(exist_ok=True)
        if not existing and _rename(entry.path, moved.path):
            remove_aliases(entry)
            kind.write_info(moved, None)
            offer_aliases(moved)
            return moved
        is_near = existing and existing.path.stat().st_dev == entry.path.stat().st_dev
        if not is_near:
            kind.hand_over(entry, None)
        moved = copy_entry(entry, target, uid=entry.uid)
        kind.hand_over(entry, moved)
        remove_entry(entry)
        return moved


def _rename(source: Path, target: Path) -> bool:
    """False if they are on two file systems."""
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _namesake(entry: Entry, target: Target) -> Entry | None:
    """What stands at `target`, if that is the entry's own name in another repository."""
    existing = Entry(repo_for_new_entry(target.repo), entry.module, entry.name)
    return (
        existing
        if target.name == entry.name and existing.path.is_dir() and not existing.path.samefile(entry.path)
        else None
    )


def remove_entry(entry: Entry) -> None:
    entry.check_writable()
    with locked(entry.path, alone=True):
        kind_of(entry.module).hand_over(entry, None)
        remove_directory(entry.path)
        remove_aliases(entry)


def _vacancy(target: Target, uid: str | None, leaving: Entry | None = None) -> Entry:
    """The entry that would stand at `target`, once it is known that it can."""
    if uid is not None and not is_uid(uid):
        raise CkError(f"{uid!r} is not a UID: give 16 lowercase hex digits")
    name = check_alias(target.name or uid or random_uid(), "an entry")
    entry = Entry(repo_for_new_entry(target.repo), check_alias(target.module, "a module"), name)
    entry.repo.prepare_for_writing()
    if entry.path.exists():
        raise AlreadyExistsError(f"{entry.cid} already exists")
    if entry.path.parent.is_dir():
        folded = name.casefold()
        for sibling in os.listdir(entry.path.parent):  # noqa: PTH208 (there may be thousands, and Path is slow)
            if sibling.casefold() == folded and not (leaving and entry.path.parent / sibling == leaving.path):
                # Such a pair would be one directory on macOS and Windows.
                kind = AlreadyExistsError if sibling == name else CkError
                raise kind(f"{entry.module}:{sibling} exists, and names must differ in more than letter case")
    remove_aliases(Entry(entry.repo, entry.module, name))  # left by a directory that was deleted by hand
    entry.uid = name if is_uid(name) else kind_of(entry.module).choose_uid(name, uid)
    return entry
