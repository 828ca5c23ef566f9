"""An entry: a directory in CK's layout."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from ckrepo.documents import merge_deeply, read_json, write_json
from ckrepo.errors import AlreadyExistsError, CkError
from ckrepo.names import derived_uid, is_uid, module_uid, random_uid
from ckrepo.registry import registry
from ckrepo.release import VERSION
from ckrepo.repos import Repo


class Entry:
    """`directory` is the path as text, since a search makes thousands of entries and `Path` is slow."""

    def __init__(self, repo: Repo, module: str, name: str, directory: str | None = None) -> None:
        self.repo = repo
        self.module = module
        self.name = name
        self.directory = directory or f"{repo.path}/{module}/{name}"

    def __repr__(self) -> str:
        return f"Entry({self.cid!r})"

    def __str__(self) -> str:
        return f"{self.module}:{self.name}"

    @property
    def cid(self) -> str:
        return f"{self.repo.name}:{self}"

    @cached_property
    def path(self) -> Path:
        return Path(self.directory)

    @property
    def writable(self) -> bool:
        return self.repo.source != "bundled" and os.access(self.directory, os.W_OK)

    @cached_property
    def uid(self) -> str:
        """A directory that was copied here alone has no alias file, but its own files name its UID."""
        if is_uid(self.name):
            return self.name
        try:
            with open(f"{self.directory.rpartition('/')[0]}/.cm/alias-a-{self.name}", "rb") as stream:  # noqa: PTH123
                uid = stream.read(64).decode("utf-8-sig", "replace").strip()
        except FileNotFoundError:
            uid = str(self.read_cm("info.json").get("backup_data_uid"))
        return uid if is_uid(uid) else derived_uid(self.module, self.name)

    @property
    def meta(self) -> dict[str, Any]:
        return kind_of(self.module).read_meta(self)

    def read_cm(self, file: str) -> dict[str, Any]:
        """A JSON file under `.cm/`; empty if it is absent."""
        path = f"{self.directory}/.cm/{file}"
        try:
            document = read_json(path)
        except FileNotFoundError:
            return {}
        if not isinstance(document, dict):
            raise CkError(f"{path} must hold a JSON object")
        return document

    def identity(self) -> dict[str, Any]:
        """The keys by which CK's results name an entry."""
        return {
            "repo_uoa": self.repo.name,
            "repo_uid": self.repo.uid,
            "module_uoa": self.module,
            "module_uid": module_uid(self.module),
            "data_uoa": self.name,
            "data_uid": self.uid,
            "path": self.directory,
        }

    def check_writable(self) -> None:
        if not self.writable:
            raise CkError(f"{self.cid} is read-only; work on a copy: ck-lite cp {self.cid} local::NEW_NAME")


def tags_of(meta: dict[str, Any]) -> list[str]:
    tags = meta.get("tags") or []
    return [str(tag).strip() for tag in (tags if isinstance(tags, list) else str(tags).split(","))]


def with_tags(meta: dict[str, Any], *tags: str) -> dict[str, Any]:
    """The metadata with these tags after its own."""
    return meta | {"tags": list(dict.fromkeys([*tags_of(meta), *tags]))} if tags else meta


def merge_meta(base: dict[str, Any], update: dict[str, Any]) -> dict[str, Any]:
    """As `merge_deeply`, but the tags of both are kept."""
    return merge_deeply(base, update) | with_tags({}, *tags_of(update), *tags_of(base))


class EntryKind:
    """How a module's entries are stored. A module that needs more registers a subclass with `ck_modules`.

    An entry that is being made, copied or renamed may lie in a hidden staging directory.
    """

    def choose_uid(self, name: str, wanted: str | None) -> str:
        """The UID of an entry that takes this name. `wanted` is the user's choice, or the UID before a move."""
        return wanted or random_uid()

    def write_info(self, entry: Entry, title: str | None) -> None:
        """Write the files that say which entry this is."""
        from datetime import datetime

        control = {"engine": "ck-lite", "version": VERSION.split("."), "iso_datetime": datetime.now().isoformat()}
        info = {"control": control} | entry.read_cm("info.json") | backup_info(entry, title)
        write_json(entry.path / ".cm" / "info.json", info)

    def read_meta(self, entry: Entry) -> dict[str, Any]:
        return entry.read_cm("meta.json") or entry.read_cm("data.json")  # CK's older name for it

    def prefetch_meta(self, entries: list[Entry]) -> None:
        """Hear that `read_meta` is about to be called for each of these entries, as in a search."""

    def write_meta(self, entry: Entry, meta: dict[str, Any]) -> None:
        write_json(entry.path / ".cm" / "meta.json", meta)

    def settle(self, entry: Entry) -> None:
        """Bring into the directory all that belongs to it, before it is copied, moved or packed."""

    def hand_over(self, entry: Entry, successor: Entry | None) -> None:
        """The entry is about to go. Let the runs that write to it go on in `successor`, or raise CkError."""

    def unite(self, entry: Entry, existing: Entry) -> None:
        """Copy an entry over another repository's of the same name, if that can be done with nothing lost."""
        raise AlreadyExistsError(f"{existing.cid} already exists; `rm` it first, or give the copy another name")

    def complete_copy(self, copy: Entry) -> None:
        """Add to a fresh copy what it needs to stand alone."""


def backup_info(entry: Entry, title: str | None) -> dict[str, Any]:
    """The part of `info.json` that names the entry."""
    return {
        "backup_data_uid": entry.uid,
        "backup_module_uid": module_uid(entry.module),
        "backup_module_uoa": entry.module,
        "data_name": title or entry.name,
    }


def kind_of(module: str) -> EntryKind:
    kind: type[EntryKind] = registry().entry_kind(module) or EntryKind
    return kind()


def directory_to_write(entry: Entry, name: str) -> Path:
    """One of the entry's own directories. In a stranger's clone it could be a link to anywhere."""
    directory = entry.path / name
    if directory.is_symlink():
        raise CkError(f"{directory} is a link, and ck-lite changes nothing outside an entry; replace it with a copy")
    return directory
