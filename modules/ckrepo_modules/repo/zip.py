"""zip: packs entries, or a whole repository, in CK's layout."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from ckrepo import CkError, Entry, Target, timer
from ckrepo.edits import write_aliases
from ckrepo.entries import EntryKind, kind_of
from ckrepo.errors import NotFoundError
from ckrepo.files import TEMPORARY_PREFIX, copy_contents, writing_to
from ckrepo.lookup import find_entry, list_entries
from ckrepo.repos import Repo, write_description
from ckrepo.terminal import count_of, say
from ckrepo_modules.repo.archive import MAX_EXPANSION, check_members, expands_absurdly, is_shared
from ckrepo_modules.repo.repositories import find_repo

Files = dict[str, Path]  # by their names in the archive


def zip_(
    target: Target,
    *,
    archive_name: Path | None = None,
    tags: list[str] | None = None,
    overwrite: bool = False,
    follow_links: bool = False,
) -> dict[str, Any]:
    """Pack entries, which wildcards can choose, or a whole repository (repo:NAME), into a zip archive.

    Args:
        archive_name: The archive to write; NAME.zip by default.
        tags: Pack only the entries that have all of these tags.
        overwrite: Replace the archive if it exists.
        follow_links: Also pack what links point to outside the repository.
    """
    repo = find_repo(target) if target.module == "repo" else None
    if repo and (tags or not repo.path.is_dir()):
        advice = f"choose entries with `zip {repo.name}:*:* --tags=`" if tags else f"{repo.path} does not exist"
        raise CkError(f"cannot pack repository {repo.name!r} whole: {advice}")
    entries = list_entries(Target(repo.name)) if repo else _choose_entries(target, tags)
    archive = archive_name or Path(f"{repo.name if repo else entries[0].name if len(entries) == 1 else 'entries'}.zip")
    if archive.is_dir() or (archive.exists() and not overwrite):
        raise CkError(f"{archive} exists; choose another --archive_name, or replace a file with --overwrite")
    with TemporaryDirectory() as scratch:
        made_up = Repo("archive", "", Path(scratch), "added")  # for the files that the archive needs besides
        files: Files = {}
        for entry in entries:
            files |= _entry_files(entry, made_up, follow_links)
        if repo:
            write_description(made_up.path, repo.name, repo.uid)
        files |= dict(_walk(made_up.path, "", None))
        if repo:  # its own description and alias files come before those made up
            files |= dict(_walk(repo.path, "", None if follow_links else [repo.path.resolve()]))
        files = {name: path for name, path in files.items() if not _is_same(path, archive)}
        with timer("pack"):
            _write_archive(archive, files)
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


def _entry_files(entry: Entry, made_up: Repo, follow_links: bool) -> Files:
    kind = kind_of(entry.module)
    kind.settle(entry)
    bounds = None if follow_links else [entry.repo.path.resolve(), entry.path.resolve()]
    files = dict(_walk(entry.path, f"{entry.module}/{entry.name}/", bounds))
    copy = Entry(made_up, entry.module, entry.name)
    copy.uid = entry.uid
    write_aliases(copy)
    if type(kind).complete_copy is not EntryKind.complete_copy:  # it may use files that lie elsewhere
        copy.path.parent.mkdir(exist_ok=True)
        copy_contents(entry.path, copy.path)
        kind.complete_copy(copy)
    return files


def _walk(
    directory: Path, prefix: str, bounds: list[Path] | None, above: tuple[Path, ...] = ()
) -> Iterator[tuple[str, Path]]:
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
        if child.is_dir():
            yield from _walk(path, f"{prefix}{child.name}/", bounds, above)
        elif child.is_file():
            yield prefix + child.name, path


def _write_archive(archive: Path, files: Files) -> None:
    """What is written here must pass the checks of `unzip`, so files that shrink suspiciously well are stored plain."""
    archive.parent.mkdir(parents=True, exist_ok=True)
    with writing_to(archive), TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=archive.parent) as scratch:
        draft = Path(scratch, "draft.zip")
        members = _write_members(draft, files, set()).infolist()
        if expands_absurdly(sum(member.file_size for member in members), draft.stat().st_size):
            plain = {member.filename for member in members if member.file_size > MAX_EXPANSION * member.compress_size}
            members = _write_members(draft, files, plain).infolist()
        try:
            check_members(members, draft.stat().st_size)
        except CkError as error:
            raise CkError(f"{archive} is not written, since `unzip` would refuse it: {error}") from error
        draft.replace(archive)


def _write_members(path: Path, files: Files, plain: set[str]) -> ZipFile:
    with ZipFile(path, "w", strict_timestamps=False) as archive:
        for name, file in files.items():
            try:
                archive.write(file, name, ZIP_STORED if name in plain else ZIP_DEFLATED)
            except UnicodeError as error:
                raise CkError(f"the name of {str(file)!a} is not UTF-8; rename it") from error
    return archive


def show(result: dict[str, Any]) -> str:
    count = len(result["entries"])
    return (
        f"wrote {result['file']}: {count:,} {'entry' if count == 1 else 'entries'}, {count_of(result['bytes'], 'byte')}"
    )
