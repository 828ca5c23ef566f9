"""Repositories, and the order in which they are searched."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ckrepo import home
from ckrepo.documents import read_mapping, write_json
from ckrepo.errors import AlreadyExistsError, CkError, NotFoundError, suggest
from ckrepo.names import check_alias, derived_uid, has_wildcard, matches

DESCRIPTION_FILE = ".ckr.json"
_LOCAL_UID = "9a3280b14a4285c9"  # CK's


class Repo(NamedTuple):
    name: str
    uid: str
    path: Path
    source: str  # "working", "local", "added" or "bundled"

    @property
    def writable(self) -> bool:
        existing = next(path for path in (self.path, *self.path.parents) if os.path.exists(path))  # noqa: PTH110 (never raises)
        return self.source != "bundled" and os.access(existing, os.W_OK)

    def prepare_for_writing(self) -> None:
        if not self.writable:
            own = "set CK_LITE_HOME to a directory that you can write"
            advice = own if self.source == "local" else "use another, such as local, and cp entries to it"
            raise CkError(f"repository {self.name!r} is read-only; {advice}")
        if self.source == "local" and not (self.path / DESCRIPTION_FILE).exists():
            write_description(self.path, self.name, self.uid)


def all_repos() -> list[Repo]:
    """The one that holds the working directory, `local`, those added, then the bundled one."""
    bundled_path = Path(str(import_module("ckrepo_entries").__file__)).parent
    bundled = read_repo(bundled_path, "bundled")
    repos = [Repo("local", _LOCAL_UID, home.data_dir() / "local", "local"), *_added_repos(), bundled]
    here = Path.cwd()
    root = next((path for path in (here, *here.parents) if (path / DESCRIPTION_FILE).is_file()), None)
    if root is None or root == bundled.path.resolve():
        return repos
    if known := [repo for repo in repos if repo.path.resolve() == root]:
        return [known[0], *(repo for repo in repos if repo not in known)]
    working = read_repo(root, "working")
    if any(repo.name == working.name for repo in repos):  # a clone must not pass for another repository
        working = working._replace(name=f"{working.name}-here")
    return [working, *repos]


def select_repos(pattern: str) -> list[Repo]:
    """Repositories by name, UID or wildcard; all of them for an empty pattern."""
    repos = all_repos()
    selected = [repo for repo in repos if matches(pattern, repo.name) or repo.uid == pattern]
    if not selected and not has_wildcard(pattern):
        raise NotFoundError(f"no repository {pattern!r}{suggest(pattern, (repo.name for repo in repos))}")
    return selected


def repo_for_new_entry(name: str) -> Repo:
    """The named repository, or else the first that can be written."""
    if has_wildcard(name):
        raise CkError(f"name one repository to write to, not {name!r}")
    repos = select_repos(name)
    return next((repo for repo in repos if repo.writable), repos[0])


def read_repo(path: Path, source: str) -> Repo:
    description = read_mapping(path / DESCRIPTION_FILE)
    name = str(description.get("data_alias") or description.get("data_uoa") or path.name)
    return Repo(name, str(description.get("data_uid") or derived_uid("repo", name)), path, source)


def write_description(path: Path, name: str, uid: str, **details: Any) -> None:
    description = {"data_uoa": name, "data_alias": name, "data_name": name, "data_uid": uid, "dict": details}
    write_json(path / DESCRIPTION_FILE, description)


def check_repo_name_is_free(name: str) -> None:
    check_alias(name, "a repository")
    for repo in all_repos():
        if repo.source != "working" and repo.name.casefold() == name.casefold():
            raise AlreadyExistsError(f"repository {repo.name!r} already exists, at {repo.path}")


def register_repo(repo: Repo) -> None:
    check_repo_name_is_free(repo.name)
    write_json(_registrations() / f"{repo.name}.json", {"path": str(repo.path.resolve()), "uid": repo.uid})


def unregister_repo(repo: Repo) -> None:
    (_registrations() / f"{repo.name}.json").unlink()


def _registrations() -> Path:
    """One file for each repository, so that two commands at once need no lock."""
    return home.config_dir() / "added"


def _added_repos() -> list[Repo]:
    if not _registrations().is_dir():
        return []
    repos = []
    for file in sorted(_registrations().glob("*.json")):
        registration = read_mapping(file)
        if not isinstance(registration.get("path"), str):
            raise CkError(f"{file} names no path; delete it and add the repository again")
        repos.append(Repo(file.stem, str(registration.get("uid")), Path(registration["path"]), "added"))
    return repos
