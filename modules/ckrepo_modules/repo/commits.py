"""Reads a git history without touching its work tree: which commits a range has, and their files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ckrepo import CkError
from ckrepo_modules.repo.git import LFS_POINTER, GitError, commit_of, list_tree, run_git, shallow_advice

_LINK, _EXECUTABLE, _SUBMODULE = "120000", "100755", "160000"


class Blob(NamedTuple):
    mode: str
    id: str
    repository: Path  # a submodule has its own


def top_of(directory: Path) -> Path:
    try:
        return Path(run_git(directory, "rev-parse", "--show-toplevel").removesuffix("\n"))
    except GitError as error:
        raise CkError(
            f"{directory} is in no git work tree; move the program into one, where it may stay untracked"
        ) from error


def resolve_commit(top: Path, revision: str) -> str:
    try:
        return run_git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    except GitError as error:
        raise CkError(f"git knows no commit {revision!r} in {top}{shallow_advice(top)}") from error


def commits_in(top: Path, wanted: str) -> list[str]:
    """Oldest first, along first parents. As in git, `A..B` leaves out A. It can also be one revision, or `all`."""
    if ".." not in wanted and wanted != "all":
        return [resolve_commit(top, wanted)]
    if "..." in wanted:
        raise CkError(f"write the range {wanted!r} with two dots, as A..B")
    ends = [resolve_commit(top, end or "HEAD") for end in ([""] if wanted == "all" else wanted.split("..", 1))]
    return run_git(top, "rev-list", "--first-parent", "--reverse", "..".join(ends), "--").split()


def current_branch(directory: Path) -> list[str]:
    """HEAD and its first parents, oldest first. Empty outside a repository."""
    with suppress(CkError):
        return commits_in(directory, "all")
    return []


def in_git_order(directory: Path, commits: Sequence[str]) -> list[str] | None:
    """Parents first. None unless the repository there has them all."""
    with suppress(CkError):
        given = "\n".join(commit for commit in commits if commit.isalnum()).encode()
        wanted, listed = (
            set(commits),
            run_git(directory, "rev-list", "--topo-order", "--reverse", "--stdin", given=given),
        )
        if len(ordered := [commit for commit in listed.split() if commit in wanted]) == len(wanted):
            return ordered
    return None


def subjects_of(directory: Path, commits: Iterable[str]) -> dict[str, str]:
    """Of those that the repository there has. Records hold no subjects, since they get shared."""
    with suppress(CkError):
        if given := "\n".join(commit for commit in commits if commit.isalnum()).encode():
            words = "rev-list", "--no-walk", "--ignore-missing", "--format=oneline", "--stdin"
            lines = run_git(directory, *words, given=given).split("\n")
            return {commit: subject for commit, _, subject in (line.partition(" ") for line in lines)}
    return {}


def folder_at(top: Path, commit: str, folder: Path, marker: str, files: Iterable[Path]) -> Path:
    """Where a folder of the work tree was at that commit. Each folder of its kind holds a file named `marker`.

    If the commit lacks it, it is the most alike of those that have gone since, if its `files` are half alike.
    """
    if commit_of(top, f"{commit}:{folder / marker}"):
        return folder
    marked = (name for name, _, _ in list_tree(top, commit) if f"/{name}".endswith(f"/{marker}"))
    gone = (Path(name.removesuffix(marker)) for name in marked if not (top / name).exists())
    sizes = {file: (top / file).stat().st_size for file in files}
    likeness = {old: _bytes_alike(top, commit, old, sizes) for old in gone}
    likeness = {old: count for old, count in likeness.items() if count > sum(sizes.values()) / 2}
    return max(likeness, key=likeness.__getitem__, default=folder)


def _bytes_alike(top: Path, commit: str, old: Path, sizes: Mapping[Path, int]) -> float:
    """Git is asked about one old folder at a time, since it pairs files that several have in common at random."""
    paths = (f":(literal){path}" for path in (old, *sizes))
    words = run_git(top, "diff", "-M", "--diff-filter=R", "--name-status", "-z", commit, "--", *paths).split("\0")
    return sum(
        int(score[1:]) / 100 * sizes.get(Path(new), 0) for score, new in zip(words[::3], words[2::3], strict=False)
    )


def files_at(top: Path, commit: str, folders: Iterable[str]) -> dict[str, Blob]:
    """A commit's files in these folders, with those of the submodules that are checked out."""
    wanted = [Path(folder) for folder in folders]
    files: dict[str, Blob] = {}
    for name, mode, id_ in list_tree(top, commit):
        if {"..", "", ".git"} & {*name.split("/")}:
            continue
        if mode == _SUBMODULE and (top / name / ".git").exists():
            inner = [
                str(one.relative_to(name)) if one.is_relative_to(name) else "." for one in wanted if _meet(one, name)
            ]
            with suppress(GitError):  # its clone lacks that commit, and the build will say what is missing
                files |= {
                    f"{name}/{own}": blob for own, blob in ((inner and files_at(top / name, id_, inner)) or {}).items()
                }
        elif mode != _SUBMODULE and any(str(one) == "." or f"{name}/".startswith(f"{one}/") for one in wanted):
            files[name] = Blob(mode, id_, top)
    return files


def _meet(folder: Path, name: str) -> bool:
    return folder.is_relative_to(name) or Path(name).is_relative_to(folder)


def write_files(files: Mapping[str, Blob], root: Path, written: dict[Blob, Path]) -> None:
    """A file that is among those `written` for another commit becomes a hard link."""
    contents = _read_blobs({blob for blob in files.values() if blob not in written})
    for name, blob in sorted(files.items(), key=lambda item: item[1].mode == _LINK):  # nothing goes through a link
        path = root / name
        if os.path.lexists(path) or path.parent.resolve() != path.parent:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if blob.mode == _LINK:
            path.symlink_to(os.fsdecode(contents[blob]))
        elif blob in written:
            path.hardlink_to(written[blob])
        else:
            is_pointer = contents[blob].startswith(LFS_POINTER)
            path.write_bytes(_filtered(blob, name) if is_pointer else contents[blob])
            path.chmod(0o755 if blob.mode == _EXECUTABLE else 0o644)
            written[blob] = path


def _filtered(blob: Blob, name: str) -> bytes:
    """As a checkout would write it. git cannot do that for many files in one call."""
    return os.fsencode(run_git(blob.repository, "cat-file", "--filters", f"--path={name}", blob.id))


def _read_blobs(blobs: set[Blob]) -> dict[Blob, bytes]:
    contents = {}
    for repository in {blob.repository for blob in blobs}:
        own, end = [blob for blob in blobs if blob.repository == repository], 0
        given = "".join(f"{blob.id}\n" for blob in own).encode()
        stream = os.fsencode(run_git(repository, "cat-file", "--batch", given=given))
        for blob in own:
            start = stream.index(b"\n", end) + 1
            if not (size := stream[end:start].split()[-1]).isdigit():
                raise GitError(f"{repository} lacks the object {blob.id}; fetch its whole history")
            contents[blob], end = stream[start : start + int(size)], start + int(size) + 1
    return contents
