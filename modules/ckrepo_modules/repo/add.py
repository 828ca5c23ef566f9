"""add repo: a new repository, a directory in place, a clone or an unpacked archive."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from ckrepo import CkError, Target, home
from ckrepo.errors import AlreadyExistsError, nearest
from ckrepo.files import remove_directory, scratch_directory
from ckrepo.names import derived_uid
from ckrepo.repos import (
    DESCRIPTION_FILE,
    Repo,
    all_repos,
    check_repo_name_is_free,
    read_repo,
    register_repo,
    write_description,
)
from ckrepo.terminal import say
from ckrepo_modules.repo.archive import unpacked
from ckrepo_modules.repo.git import clone
from ckrepo_modules.repo.received import find_received
from ckrepo_modules.repo.repositories import describe, managed_directory


def add(
    target: Target,
    *,
    path: Path | None = None,
    url: str | None = None,
    zip_: Path | None = None,
    branch: str | None = None,
    import_: bool = False,
) -> dict[str, Any]:
    """Create a repository, or add one from a directory, git or an archive. Nothing in it is run.

    With no name, it keeps the one in its .ckr.json.

    Args:
        path: Its directory, which is used in place. With --url or --zip, where to put it.
        url: A git URL or path to clone.
        zip: An archive to unpack.
        branch: The branch or tag to clone.
        import: Refuse a --path that does not exist yet, as CK does.
    """
    if (url is not None and zip_) or (branch and url is None):
        raise CkError("give either --zip, or --url with or without --branch")
    if target.name:
        check_repo_name_is_free(target.name)
    if url is not None or zip_:
        repo = _receive(target.name, path and path.resolve(), url or "", branch, zip_)
    elif path:
        is_new = not path.exists()
        repo = _in_place(target.name, path.resolve(), must_exist=import_ or not target.name)
        if is_new:  # it may be a slip, and the name is now taken
            undo = f"`ck-lite rm repo:{repo.name} --delete-files --force` undoes that"
            say(f"{repo.path} did not exist, so it is now a new, empty repository; {undo}{_near_miss(repo.path)}")
    elif target.name:
        managed_directory().mkdir(parents=True, exist_ok=True)
        repo = _in_place(target.name, managed_directory() / target.name, must_exist=False)
    else:
        raise CkError("name the repository, as in repo:NAME")
    try:
        register_repo(repo)
    except (OSError, CkError):
        if url is not None or zip_:  # it was only just put there, and would stand in the way of another try
            remove_directory(repo.path)
        raise
    return describe(repo)


def _identify(directory: Path, name: str, fallback: str) -> Repo:
    """The user's name for it comes before its own."""
    if (directory / DESCRIPTION_FILE).exists():
        repo = read_repo(directory, "added")
        repo = repo._replace(name=name or repo.name)
    else:
        repo = Repo(name or fallback, derived_uid("repo", name or fallback), directory, "added")
    try:
        check_repo_name_is_free(repo.name)
    except CkError as error:
        raise type(error)(f"{error}; give it another name, as in repo:NAME") from error
    return repo


def _in_place(name: str, directory: Path, *, must_exist: bool) -> Repo:
    if not directory.exists() and must_exist:
        raise CkError(f"there is no directory {directory}{_near_miss(directory)}")
    if not directory.is_dir() and (directory.exists() or not directory.parent.is_dir()):
        raise CkError(f"{directory} is not a directory; give --path a repository's directory, or --zip an archive")
    for other in all_repos():
        if other.source != "working" and other.path.resolve() == directory.resolve():
            raise AlreadyExistsError(f"{directory} is already repository {other.name!r}")
    if (directory / ".cm" / "meta.json").exists():
        raise CkError(f"{directory} is one entry, not a repository; copy it to MODULE/NAME inside a repository")
    repo = _identify(directory, name, directory.name)
    # In a clone a description of our own would collide with one that comes from upstream.
    if repo.writable and not (directory / DESCRIPTION_FILE).exists() and not _is_clone(directory):
        write_description(directory, repo.name, repo.uid)
    return repo


def _near_miss(directory: Path) -> str:
    with suppress(OSError):
        if near := nearest(directory.name, (one.name for one in directory.parent.iterdir() if one.is_dir())):
            return f"; did you mean {directory.parent / near}?"
    return ""


def _is_clone(directory: Path) -> bool:
    settings = directory / ".git" / "config"
    return settings.is_file() and b"[remote " in settings.read_bytes()


def _receive(name: str, place: Path | None, url: str, branch: str | None, archive: Path | None) -> Repo:
    """It is put together in a hidden directory, so a failure leaves nothing."""
    if place and place.exists() and (not place.is_dir() or any(place.iterdir())):
        raise CkError(f"{place} is not empty; choose a new directory for --path")
    if place and not place.parent.is_dir():
        raise CkError(f"{place.parent} is not a directory; create it first")
    beside = place.parent if place else home.data_dir()
    with _from_archive(archive, beside) if archive else _from_git(url, branch, beside) as directory:
        fallback = archive.stem if archive else re.split("[/:]", url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
        repo = _identify(directory, name, fallback)
        if archive and not (directory / DESCRIPTION_FILE).exists():
            write_description(directory, repo.name, repo.uid)
        place = place or _unused_directory(repo.name)
        place.parent.mkdir(exist_ok=True)
        directory.rename(place)
    return repo._replace(path=place)


def _unused_directory(name: str) -> Path:
    """`rm repo` leaves a repository's files where they are."""
    paths = (managed_directory() / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(path for path in paths if not path.exists())


@contextmanager
def _from_git(url: str, branch: str | None, beside: Path) -> Iterator[Path]:
    with scratch_directory(beside) as scratch:
        clone(url, directory := scratch / "clone", branch)
        yield directory


@contextmanager
def _from_archive(archive: Path, beside: Path) -> Iterator[Path]:
    """The repository may lie in a folder of its own, as in the archives that git hosts make."""
    with unpacked(archive, beside) as root:
        top = root
        while len(children := list(top.iterdir())) == 1 and children[0].is_dir():
            top = children[0]
        if (top / DESCRIPTION_FILE).is_file():
            yield top
            return
        entries = find_received(root)
        tops = {entry.path.parent.parent for entry in entries}
        if len(tops) != 1 or any(root not in e.path.parent.parents or e.path.parent.name != e.module for e in entries):
            raise CkError(f"{archive} holds no repository; for single entries use `unzip --file={archive}`")
        yield tops.pop()
