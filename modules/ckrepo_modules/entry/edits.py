"""add, update, rm, cp, mv and ren."""

import sys
from dataclasses import dataclass
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.documents import merge_deeply
from ckrepo.edits import copy_entry, create_entry, move_entry, remove_entry
from ckrepo.entries import kind_of, with_tags
from ckrepo.errors import NotFoundError
from ckrepo.lookup import check_module, find_entry, list_entries
from ckrepo.terminal import say
from ckrepo_modules.entry.queries import load


@dataclass(frozen=True)
class NewEntry:
    """
    Args:
        dict: The metadata.
        tags: Tags to add.
        data_uid: The UID of a new entry; random by default.
        data_name: A longer name, for people.
        ignore_update: Accepted as in CK. No log of updates is kept.
        sort_keys: Accepted as in CK. Keys are always sorted.
    """

    dict_: dict[str, Any] | None = None
    tags: list[str] | None = None
    data_uid: str | None = None
    data_name: str | None = None
    ignore_update: bool = False
    sort_keys: bool = False

    def laid_over(self, meta: dict[str, Any]) -> dict[str, Any]:
        return with_tags(merge_deeply(meta, self.dict_ or {}), *self.tags or ())


@dataclass(frozen=True)
class Destination:
    """
    Args:
        cids: The new name, as the command's second word. An empty part stays as it is: ::new, other::.
        new_repo_uoa: The new repository.
        new_data_uoa: The new entry name.
    """

    cids: list[str] | None = None
    new_repo_uoa: str = ""
    new_data_uoa: str = ""

    def for_entry(self, entry: Entry) -> Target:
        if len(self.cids or ()) > 1 or not (self.cids or self.new_repo_uoa or self.new_data_uoa):
            raise CkError(f"give one new name after {entry}, such as ::NEW_NAME or REPO::")
        named = Target.parse(self.cids[0] if self.cids else "", entry.module)
        if named.module != entry.module:
            raise CkError(f"{entry} cannot become a {named.module}: an entry stays in its module")
        repo = self.new_repo_uoa or named.repo or (entry.repo.name if entry.repo.writable else "")
        return Target(repo, entry.module, self.new_data_uoa or named.name or entry.name)


def add(target: Target, *, new: NewEntry) -> dict[str, Any]:
    """Create an entry. `add module:NAME` makes a module for entries of your own kind."""
    if not target.module:
        raise CkError("name the new entry, as in MODULE:NAME")
    if not list_entries(Target("", "module", target.module)):
        try:
            check_module(target.module)
        except NotFoundError as error:
            raise NotFoundError(f"{error} (`ck-lite add module:{target.module}` creates it)") from error
    return load(create_entry(target, new.laid_over({}), uid=new.data_uid, title=new.data_name))


def update(target: Target, *, new: NewEntry, substitute: bool = False) -> dict[str, Any]:
    """Change an entry's metadata, or create the entry. Dicts merge; lists are replaced.

    Args:
        substitute: Replace the metadata instead of merging into it.
    """
    if target.name and not target.is_pattern and not _exists(target):
        return add(target, new=new)
    entry = find_entry(target)
    entry.check_writable()
    kind = kind_of(entry.module)
    kind.write_meta(entry, new.laid_over({} if substitute else entry.meta))
    if new.data_name:
        kind.write_info(entry, new.data_name)
    return load(entry)


def _exists(target: Target) -> bool:
    try:
        return bool(list_entries(target))
    except NotFoundError:
        return False


def remove(target: Target, *, force: bool = False, tags: list[str] | None = None) -> dict[str, Any]:
    """Delete entries. At a terminal it asks first; without one, a wildcard or --tags needs --force.

    Args:
        force: Do not ask (-f).
        tags: Delete only the entries that have all of these tags.
    """
    several = bool(tags) or target.is_pattern
    entries = (
        [entry for entry in list_entries(target, tags or ()) if entry.writable] if several else [find_entry(target)]
    )
    for entry in entries:
        entry.check_writable()
    if entries and not force:
        _confirm(entries, several)
    removed = [entry.cid for entry in entries]
    for entry in entries:
        remove_entry(entry)
    return {"removed": removed}


def _confirm(entries: list[Entry], several: bool) -> None:
    names = ", ".join(entry.cid for entry in entries)
    if sys.stdin and sys.stdin.isatty():
        say(f"Delete {names}? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise CkError("nothing was deleted")
    elif several:
        raise CkError(f"add --force to delete {names}")


def copy(entry: Entry, *, destination: Destination) -> dict[str, Any]:
    """Copy an entry. The copy gets a new UID. An experiment is merged into one of the same name."""
    return load(copy_entry(entry, destination.for_entry(entry)))


def move(entry: Entry, *, destination: Destination) -> dict[str, Any]:
    """Rename an entry, or move it to another repository. An experiment is merged into one of the same name there."""
    return load(move_entry(entry, destination.for_entry(entry)))


def show_removed(result: dict[str, Any]) -> str:
    return "\n".join(f"deleted {cid}" for cid in result["removed"]) or "nothing matches"
