"""pull: brings repositories up to date with git."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ckrepo import CkError, Target
from ckrepo.errors import VerdictError
from ckrepo.files import write_atomically
from ckrepo.repos import Repo, all_repos, select_repos
from ckrepo_modules.repo.add import add
from ckrepo_modules.repo.git import GitError, check_out_only_branch, commit_of, list_tree, run_git
from ckrepo_modules.repo.renames import follow_renames

_STAND_IN = ("user.name=ck-lite", "user.email=ck-lite@localhost")


def pull(target: Target, *, url: str | None = None) -> dict[str, Any]:
    """Fetch a repository's new commits and merge them with yours. With no name, pull every added clone.

    Args:
        url: Where to clone it from, if it has not been added yet.
    """
    if url and not any(repo.name == target.name for repo in all_repos()):
        added = add(target, url=url)
        return {"lst": [{"repo_uoa": added["data_uoa"], "path": added["path"], "outcome": "cloned"}]}
    repos = select_repos(target.name)
    if not target.name or target.is_pattern:
        repos = [repo for repo in repos if repo.source in ("added", "local") and (repo.path / ".git").exists()]
    pulled, failures = [], []
    for repo in repos:
        try:
            pulled.append({"repo_uoa": repo.name, "path": str(repo.path), "outcome": _pull(repo)})
        except CkError as error:  # one failure must not hold the others back
            failures.append(f"cannot pull {repo.name}: {error}")
    if failures and pulled:
        raise VerdictError("; ".join(failures), code=1, result={"lst": pulled})
    if failures:
        raise CkError("; ".join(failures))
    return {"lst": pulled}


def _pull(repo: Repo) -> str:
    if repo.source == "added" and not repo.path.is_dir():
        raise CkError(f"{repo.path} is missing; if it was moved, `rm repo:{repo.name}` and add it again with --path")
    if not (repo.path / ".git").exists():  # git would look in the directories above, and pull something else
        raise CkError(f"{repo.path} is not a git clone; add one with `add repo:NAME --url=URL`")
    if commit_of(repo.path, "MERGE_HEAD"):
        raise CkError(f"a merge is unfinished in {repo.path}; finish it with git first")
    before = commit_of(repo.path, "HEAD")
    if before and run_git(repo.path, "branch", "--show-current").strip() == "":
        return f"stays at {run_git(repo.path, 'describe', '--tags', '--always').strip()}, which is no branch"
    if not before:  # it was cloned while it was empty
        run_git(repo.path, "fetch", "--quiet")
        if not commit_of(repo.path, f"origin/{run_git(repo.path, 'branch', '--show-current').strip()}"):
            return "updated" if check_out_only_branch(repo.path) else "up to date"
    author = _author(repo.path)
    try:
        _merge_upstream(repo.path, author)
    except GitError:
        if not (twins := _untracked_twins(repo.path)):
            raise
        with _set_aside(twins):
            _merge_upstream(repo.path, author)
    if commit_of(repo.path, "HEAD") == before:
        return "up to date"
    if before:
        follow_renames(repo, (before, commit_of(repo.path, "FETCH_HEAD")), author)
    return "updated"


def _author(path: Path) -> tuple[str, ...]:
    try:
        run_git(path, "var", "GIT_COMMITTER_IDENT")
    except GitError:  # as on a build machine; a merge commit needs some name
        return _STAND_IN
    return ()


def _merge_upstream(path: Path, author: tuple[str, ...]) -> None:
    """A merge that conflicts is taken back, so that no entry is left with conflict markers in it."""
    words, cause = ("pull", "--quiet", "--no-rebase", "--ff", "--no-edit", "--no-recurse-submodules"), ""
    # The second looks for no renames, so a segment that one side moved and the other compacted is no conflict.
    for strategy in ((), ("--strategy=resolve",)):
        try:
            run_git(path, *words, *strategy, settings=(*author, "merge.directoryRenames=false"))
            return
        except GitError as error:
            if commit_of(path, "MERGE_HEAD"):
                conflicts = run_git(path, "diff", "--name-only", "--diff-filter=U").splitlines()
                run_git(path, "merge", "--abort")
                cause = cause or (f"both sides changed {', '.join(conflicts[:5])}" if conflicts else str(error))
            elif not cause:
                raise
    raise CkError(f"{cause}; your files are as they were, so merge with git in {path}")


def _untracked_twins(path: Path) -> list[Path]:
    """Untracked files that the fetched commit has too, byte for byte, as when both sides made one experiment.

    git refuses to overwrite them all the same.
    """
    if not commit_of(path, "FETCH_HEAD"):
        return []
    fetched = {name: id_ for name, _, id_ in list_tree(path, "FETCH_HEAD")}
    untracked = run_git(path, "ls-files", "--others", "--exclude-standard", "-z").split("\0")
    names = [name for name in untracked if name in fetched and name.isprintable() and not (path / name).is_symlink()]
    given = b"".join(os.fsencode(f"./{name}\n") for name in names)
    hashes = run_git(path, "hash-object", "--no-filters", "--stdin-paths", given=given).split()
    return [path / name for name, digest in zip(names, hashes, strict=True) if fetched[name] == digest]


@contextmanager
def _set_aside(files: list[Path]) -> Iterator[None]:
    """git holds their content, so even a kill in between loses nothing: the next pull brings them back."""
    contents = {file: file.read_bytes() for file in files}
    try:
        for file in files:
            file.unlink()
        yield
    finally:
        for file, content in contents.items():
            if not file.exists():
                write_atomically(file, content)


def show(result: dict[str, Any]) -> str:
    return (
        "\n".join("{repo_uoa}: {outcome}".format_map(repo) for repo in result["lst"]) or "no repository is a git clone"
    )
