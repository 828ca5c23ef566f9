"""zip: packs entries, or a whole repository, in CK's layout."""

import os
from collections.abc import Callable, Container, Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from ckrepo import CkError, Entry, Target, timer
from ckrepo.aliases import write_aliases
from ckrepo.entries import EntryKind, kind_of
from ckrepo.errors import NotFoundError
from ckrepo.files import copy_contents, hide_from_git, scratch_directory, writing_to
from ckrepo.locks import locked
from ckrepo.lookup import find_entry, list_entries
from ckrepo.repos import Repo, write_description
from ckrepo.terminal import count_of, say
from ckrepo_modules.repo.archive import MAX_EXPANSION, check_members, expands_absurdly, is_shared
from ckrepo_modules.repo.repositories import find_repo
from ckrepo_modules.repo.sources import KeepsSources, NotKeptError, add_sources, read_sources, store_of

# Each with its name in the archive. Of two with one name, the first counts.
Files = Generator[tuple[str, Path], None, None]


def zip_(
    target: Target,
    *,
    archive_name: Path | None = None,
    tags: list[str] | None = None,
    overwrite: bool = False,
    follow_links: bool = False,
    with_sources: bool = False,
) -> dict[str, Any]:
    """Pack entries, which wildcards can choose, or a whole repository (repo:NAME), into a zip archive.

    Args:
        archive_name: The archive to write; NAME.zip by default.
        tags: Pack only the entries that have all of these tags.
        overwrite: Replace the archive if it exists.
        follow_links: Also pack what links point to outside the repository.
        with_sources: Also pack the kept sources of the experiments' points: each program's declared files.
    """
    repo = find_repo(target) if target.module == "repo" else None
    if repo and (tags or not repo.path.is_dir()):
        advice = f"choose entries with `zip {repo.name}:*:* --tags=`" if tags else f"{repo.path} does not exist"
        raise CkError(f"cannot pack repository {repo.name!r} whole: {advice}")
    entries = list_entries(Target(repo.name)) if repo else _choose_entries(target, tags)
    archive = archive_name or Path(f"{repo.name if repo else entries[0].name if len(entries) == 1 else 'entries'}.zip")
    if archive.is_dir() or (archive.exists() and not overwrite):
        raise CkError(f"{archive} exists; choose another --archive_name, or replace a file with --overwrite")
    with timer("pack"):
        _write_archive(archive, partial(_files, entries, repo, follow_links, with_sources))
    return {"file": str(archive), "entries": [entry.cid for entry in entries], "bytes": archive.stat().st_size}


def _is_same(path: Path, archive: Path) -> bool:
    return path.name == archive.name and path.resolve() == archive.resolve()


def _choose_entries(target: Target, tags: list[str] | None) -> list[Entry]:
    if not target.module or not (target.name or tags):
        raise CkError(
            f"name what to pack, as in {target.module or 'experiment'}:NAME, '{target.module}:*' or repo:NAME"
        )
    chosen: dict[str, Entry] = {}
    for entry in list_entries(target, tags or ()) if tags or target.is_pattern else [find_entry(target)]:
        if (first := chosen.setdefault(str(entry), entry)) is not entry:
            say(f"{entry.cid} is left out, since {first.cid} has its name")
    if not chosen:
        raise NotFoundError(f"nothing matches {target}; see `ck-lite list {target.module}`")
    return list(chosen.values())


def _files(entries: list[Entry], repo: Repo | None, follow_links: bool, with_sources: bool, scratch: Path) -> Files:
    """An entry stays locked while its files are taken, so that a compaction cannot replace them meanwhile."""
    made_up = Repo("archive", "", scratch, "added")  # for the files that the archive needs besides
    scratch.mkdir()
    for entry in entries:
        kind, copy = kind_of(entry.module), Entry(made_up, entry.module, entry.name)
        copy.uid, prefix = entry.uid, f"{entry.module}/{entry.name}/"
        write_aliases(copy)
        with locked(entry.path):
            kind.settle(entry)
            bounds = None if follow_links else [entry.repo.path.resolve(), entry.path.resolve()]
            stores = [store_of(entry)] if isinstance(kind, KeepsSources) else []
            files = dict(_walk(entry.path, prefix, bounds, without=stores))
            if type(kind).complete_copy is not EntryKind.complete_copy:  # it may use files that lie elsewhere
                copy.path.parent.mkdir(exist_ok=True)
                copy_contents(entry.path, copy.path)
                kind.complete_copy(copy)
            if with_sources and isinstance(kind, KeepsSources):
                _add_sources(kind.source_ids(entry), entry, copy)
            elif any(store.is_dir() for store in stores):
                say(f"the sources in {entry} are left out; --with-sources packs them")
            yield from files.items()
    if repo:  # its own description and alias files come before those made up
        bounds = None if follow_links else [repo.path.resolve()]
        yield from _walk(repo.path, "", bounds, without={entry.path for entry in entries})
        write_description(scratch, repo.name, repo.uid)
    yield from _walk(scratch, "", None)


def _add_sources(ids: set[str], entry: Entry, copy: Entry) -> None:
    if not ids:
        say(f"no point of {entry} has kept sources")
    for id_ in sorted(ids):
        try:
            add_sources(read_sources(id_, [entry]), copy)
        except NotKeptError as error:
            say(f"the sources of one revision in {entry} are left out: {error}")


def _walk(
    directory: Path, prefix: str, bounds: list[Path] | None, above: tuple[Path, ...] = (), without: Container[Path] = ()
) -> Files:
    """A link is packed as what it points to. One in a stranger's clone must not put private files in the archive."""
    above = (*above, directory.resolve())
    with os.scandir(directory) as scan:
        children = sorted((child for child in scan if is_shared(child.name)), key=lambda child: child.name)
    for child in children:
        path = Path(child.path)
        if child.is_symlink():
            real = Path(os.path.realpath(path))
            if not real.exists() or any(parent.is_relative_to(real) for parent in above):
                raise CkError(f"{path} is a link to nothing, or to a directory that holds it; remove it")
            if bounds and not any(
                real.is_relative_to(b) and all(map(is_shared, real.relative_to(b).parts)) for b in bounds
            ):
                raise CkError(f"{path} links to {real}, outside the repository; remove it, or add --follow-links")
        if child.is_dir() and path not in without:
            yield from _walk(path, f"{prefix}{child.name}/", bounds, above, without)
        elif child.is_file():
            yield prefix + child.name, path


def _write_archive(archive: Path, files: Callable[[Path], Files]) -> None:
    """What is written here must pass the checks of `unzip`, so files that shrink suspiciously well are stored plain."""
    with writing_to(archive), scratch_directory(archive.parent) as scratch:
        hide_from_git(scratch)
        draft = scratch / "draft.zip"
        members = _write_members(draft, files(scratch / "first"), archive, set())
        if expands_absurdly(sum(member.file_size for member in members), draft.stat().st_size):
            plain = {member.filename for member in members if member.file_size > MAX_EXPANSION * member.compress_size}
            members = _write_members(draft, files(scratch / "second"), archive, plain)
        try:
            check_members(members, draft.stat().st_size)
        except CkError as error:
            raise CkError(f"{archive} is not written, since `unzip` would refuse it: {error}") from error
        draft.replace(archive)


def _write_members(draft: Path, files: Files, target: Path, plain: set[str]) -> list[ZipInfo]:
    with ZipFile(draft, "w", strict_timestamps=False) as archive, closing(files):
        for name, file in files:
            try:
                if name not in archive.NameToInfo and not _is_same(file, target):
                    archive.write(file, name, ZIP_STORED if name in plain else ZIP_DEFLATED)
            except UnicodeError as error:
                raise CkError(f"the name of {str(file)!a} is not UTF-8; rename it") from error
    return archive.infolist()


def show(result: dict[str, Any]) -> str:
    entries = count_of(len(result["entries"]), "entry", "entries")
    return f"wrote {result['file']}: {entries}, {count_of(result['bytes'], 'byte')}"
