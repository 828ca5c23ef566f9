"""Finds entries by name, UID, wildcard and tag."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ckrepo.entries import Entry, kind_of, tags_of
from ckrepo.errors import CkError, NotFoundError, describe_os_error, suggest
from ckrepo.names import CK_MODULES, Target, has_wildcard, is_uid, matches
from ckrepo.registry import registry
from ckrepo.repos import Repo, all_repos, select_repos
from ckrepo.terminal import say


def list_entries(target: Target, tags: Sequence[str] = ()) -> list[Entry]:
    """Every entry that matches and has all the tags, in search order."""
    entries: list[Entry] = []
    for repo in select_repos(target.repo):
        try:
            for module in _modules_in(repo, target.module):
                entries += _entries_in(repo, module, target.name)
        except PermissionError as error:  # a colleague's private directory must not hide the other repositories
            if target.repo and not has_wildcard(target.repo):
                raise
            say(f"repository {repo.name!r} is only partly searched: {describe_os_error(error)}")
    if not entries:
        check_module(target.module)
    return having_tags(entries, tags) if tags else entries


def having_tags(entries: list[Entry], tags: Sequence[str]) -> list[Entry]:
    return [entry for entry, meta in with_meta(entries) if set(tags).issubset(tags_of(meta))]


def with_meta(entries: list[Entry]) -> Iterator[tuple[Entry, dict[str, Any]]]:
    """One damaged or private entry must not hide the others, so it is told of and left out."""
    kinds = {module: kind_of(module) for module in {entry.module for entry in entries}}
    for module, kind in kinds.items():
        kind.prefetch_meta([entry for entry in entries if entry.module == module])
    for entry in entries:
        try:
            yield entry, kinds[entry.module].read_meta(entry)
        except (CkError, PermissionError) as error:
            say(f"{entry.cid} is left out: {error}")


def find_entries(target: Target) -> list[Entry]:
    """As `list_entries`, but the target must name something."""
    if not target.module or not target.name:
        raise CkError(f"name an entry, as in {target.module or 'MODULE'}:NAME")
    if entries := list_entries(target):
        return entries
    names = (entry.name for entry in list_entries(target._replace(name="")))
    place = f" in repository {target.repo!r}" if target.repo else ""
    raise NotFoundError(f"no {target.module} {target.name!r}{place}{suggest(target.name, names)}")


def find_entry(target: Target, *, only: bool = False) -> Entry:
    """The first entry of this name. `only` is for entries that get executed: there must be no second one."""
    entries = find_entries(target)
    if len(entries) > 1 and (only or target.is_pattern):
        raise CkError(f"{target} is ambiguous; choose from {', '.join(entry.cid for entry in entries[:12])}")
    return entries[0]


def check_module(module: str) -> None:
    """Refuse a module that no plugin provides and no repository holds."""
    if not module or has_wildcard(module) or module in CK_MODULES or registry().knows_module(module):
        return
    stored = {name for repo in all_repos() for name in _modules_in(repo, "")}
    if module not in stored:
        raise NotFoundError(f"no module {module!r}{suggest(module, stored | registry().modules())}")


def _modules_in(repo: Repo, pattern: str) -> list[str]:
    if pattern and not has_wildcard(pattern):
        return [pattern] if _is_plain(pattern) else []
    return [name for name in _subdirectories(repo.path) if matches(pattern, name)]


def _entries_in(repo: Repo, module: str, pattern: str) -> Iterator[Entry]:
    root = f"{repo.path}/{module}"
    # Repositories hold plain directories too. Under a module with a kind of its own, each one is an entry.
    needs_cm = not registry().has_builtin_kind(module)
    if not pattern or has_wildcard(pattern):
        names = [name for name in _subdirectories(root) if not pattern or matches(pattern, name)]
    elif _is_plain(pattern) and os.path.isdir(f"{root}/{pattern}"):  # noqa: PTH112
        names = [pattern]
    elif is_uid(pattern):
        names = [name for name in _subdirectories(root) if Entry(repo, module, name).uid == pattern]
    else:
        names = []
    for name in names:
        if not needs_cm or os.path.isdir(f"{root}/{name}/.cm"):  # noqa: PTH112
            yield Entry(repo, module, name, f"{root}/{name}")


def _subdirectories(path: Path | str) -> list[str]:
    try:
        with os.scandir(path) as children:
            return sorted(child.name for child in children if _is_plain(child.name) and child.is_dir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def _is_plain(name: str) -> bool:
    return not name.startswith((".", "__pycache__")) and "/" not in name
