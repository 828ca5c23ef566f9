"""list, find, load, ren and rm for repositories."""

from pathlib import Path
from typing import Any

from ckrepo import CkError, Target, home
from ckrepo.documents import read_mapping
from ckrepo.entries import kind_of
from ckrepo.errors import NotFoundError
from ckrepo.files import remove_directory
from ckrepo.lookup import list_entries
from ckrepo.names import module_uid
from ckrepo.repos import DESCRIPTION_FILE, Repo, all_repos, register_repo, select_repos, unregister_repo
from ckrepo.terminal import format_table


def managed_directory() -> Path:
    """Holds the repositories for which the user chose no place."""
    return home.data_dir() / "repos"


def find_repo(target: Target) -> Repo:
    if not target.name:
        raise CkError("name a repository, as in repo:NAME; `ck-lite list repo` shows them")
    repos = select_repos(target.name)
    repos = [repo for repo in repos if repo.name == target.name] or repos
    if not repos:
        raise NotFoundError(f"no repository matches {target.name!r}; see `ck-lite list repo`")
    if len(repos) > 1:
        raise CkError(f"{target} is ambiguous; choose from {', '.join(repo.name for repo in repos)}")
    return repos[0]


def _find_added(target: Target, done_to_it: str) -> Repo:
    repo = find_repo(target)
    if repo.source != "added":
        raise CkError(f"{repo.name!r} is the {repo.source} repository; only one that was added can be {done_to_it}")
    return repo


def describe(repo: Repo) -> dict[str, Any]:
    """The keys by which CK names an entry, since there a repository is one."""
    return {
        "repo_uoa": repo.name,
        "repo_uid": repo.uid,
        "module_uoa": "repo",
        "module_uid": module_uid("repo"),
        "data_uoa": repo.name,
        "data_uid": repo.uid,
        "path": str(repo.path),
        "source": repo.source,
        "writable": repo.writable,
        "missing": repo.source == "added" and not repo.path.is_dir(),
    }


def list_(target: Target, *, all_: bool = False) -> dict[str, Any]:
    """List repositories, in the order in which they are searched.

    Args:
        all: Accepted as for entries; it has no effect.
    """
    return {"lst": [describe(repo) for repo in select_repos(target.name)]}


def find(target: Target) -> dict[str, Any]:
    """Show where a repository is."""
    repo = find_repo(target)
    if repo.source == "local" and repo.writable:  # so that a script can copy entries into it at once
        repo.prepare_for_writing()
    return {**describe(repo), "number_of_entries": 1}


def load(target: Target) -> dict[str, Any]:
    """Show a repository's description."""
    repo = find_repo(target)
    file = repo.path / DESCRIPTION_FILE
    details = read_mapping(file).get("dict") if file.exists() else None
    return {**describe(repo), "dict": {**(details if isinstance(details, dict) else {}), "path": str(repo.path)}}


def rename(target: Target, *, cids: list[str] | None = None, new_data_uoa: str = "") -> dict[str, Any]:
    """Call an added repository by another name on this machine. Its files are not changed or moved.

    Args:
        cids: The new name, as the command's second word: repo:NEW or ::NEW.
        new_data_uoa: The new name.
    """
    repo = _find_added(target, "renamed")
    names = [Target.parse(cid, "repo").name for cid in cids or ()] + [new_data_uoa] * bool(new_data_uoa)
    if len(names) != 1 or not names[0]:
        raise CkError(f"give one new name after {target}, such as repo:NEW_NAME")
    register_repo(renamed := repo._replace(name=names[0]))
    unregister_repo(repo)
    return describe(renamed)


def remove(target: Target, *, delete_files: bool = False, force: bool = False) -> dict[str, Any]:
    """Stop using an added repository. Its files stay unless you ask otherwise.

    Args:
        delete_files: Delete its directory too. This needs --force.
        force: Confirm --delete-files (-f).
    """
    repo = _find_added(target, "removed")
    deleting = delete_files and repo.path.is_dir()
    if deleting:
        inside = [other.name for other in all_repos() if repo.path.resolve() in other.path.resolve().parents]
        if inside:
            raise CkError(f"{repo.path} holds repository {inside[0]!r} too; leave out --delete-files")
        if not force:
            raise CkError(f"add --force to delete {repo.path} and all that is in it")
        for entry in list_entries(Target(repo.name)):
            kind_of(entry.module).hand_over(entry, None)
        remove_directory(repo.path)
    unregister_repo(repo)
    return {"removed": [f"repo:{repo.name}"], "path": str(repo.path), "files_deleted": deleting}


def show_list(result: dict[str, Any]) -> str:
    def state(repo: dict[str, Any]) -> str:
        return ", missing" if repo["missing"] else "" if repo["writable"] else ", read-only"

    rows = [(repo["data_uoa"], repo["source"] + state(repo), repo["path"]) for repo in result["lst"]]
    return format_table(("repo", "kind", "path"), rows) if rows else ""


def show_removed(result: dict[str, Any]) -> str:
    files = "deleted" if result["files_deleted"] else "its files stay in"
    return f"removed {result['removed'][0]}; {files} {result['path']}"
