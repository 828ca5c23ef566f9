"""Runs git."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ckrepo import CkError, timer
from ckrepo.terminal import say

LFS_POINTER = b"version https://git-lfs.github.com/spec/"

# A repository's hooks and monitors are its code, and an ext:: URL is a command.
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "protocol.ext.allow=never")
# git sets these for a hook that it runs. They would aim our commands at that repository.
_PLACE_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"}


class GitError(CkError):
    """git's own words, on one line."""


def run_git(directory: Path, *arguments: str, settings: tuple[str, ...] = (), given: bytes = b"") -> str:
    environment = {key: value for key, value in os.environ.items() if key not in _PLACE_VARIABLES}
    if not (sys.stdin and sys.stdin.isatty()):
        environment["GIT_TERMINAL_PROMPT"] = "0"  # nobody is there to type a password
    command = ["git", *(word for setting in (*_SETTINGS, *settings) for word in ("-c", setting)), *arguments]
    try:
        with timer("git"):
            done = subprocess.run(command, cwd=directory, env=environment, input=given, capture_output=True)
    except FileNotFoundError as error:
        raise CkError("git is not installed, or not on PATH; install it, or share with zip") from error
    if done.returncode:
        lines = os.fsdecode(done.stdout + done.stderr).splitlines()
        text = " ".join(" ".join(line for line in lines if not line.startswith(("hint:", "Auto-merging"))).split())
        raise GitError(without_password(text)[-600:] or f"git ended with status {done.returncode}")
    return os.fsdecode(done.stdout)


def clone(url: str, directory: Path, branch: str | None) -> None:
    if url.startswith("-") or not url.strip() or "\0" in url + (branch or ""):
        raise CkError(f"{url[:80]!r} is not a git URL; write a path that starts with a dash as ./{url[:80]}")
    source = os.path.expanduser(url)  # noqa: PTH111 (a Path would fold the slashes of a URL)
    try:
        run_git(
            Path.cwd(), "clone", "--quiet", *([f"--branch={branch}"] if branch else []), "--", source, str(directory)
        )
        if not commit_of(directory, "HEAD") and not check_out_only_branch(directory):
            say(f"{without_password(url)} has no commits yet, so the repository is empty")
    except GitError as error:
        raise CkError(f"cannot clone {without_password(url)}, so nothing was added: {error}") from error


def commit_of(directory: Path, name: str) -> str:
    """Empty if there is none of that name."""
    with suppress(GitError):
        return run_git(directory, "rev-parse", "--quiet", "--verify", name).strip()
    return ""


def list_tree(directory: Path, commit: str) -> Iterator[tuple[str, str, str]]:
    """The name, mode and id of each of a commit's files."""
    for line in filter(None, run_git(directory, "ls-tree", "-r", "-z", commit).split("\0")):
        facts, _, name = line.partition("\t")
        mode, _, id_ = facts.split()
        yield name, mode, id_


def check_out_only_branch(directory: Path) -> bool:
    """For a remote whose HEAD names a branch that was never pushed. False if it has no branch at all."""
    branches = run_git(directory, "for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes/origin").split()
    if len(branches) > 1:
        raise GitError(f"it has no default branch; add it with --branch, and one of {', '.join(branches[:12])}")
    for branch in branches:
        run_git(directory, "checkout", "--quiet", "--track", f"refs/remotes/origin/{branch}")
    return bool(branches)


def shallow_advice(directory: Path) -> str:
    """The end of a message about a revision that git does not know."""
    with suppress(CkError):
        if run_git(directory, "rev-parse", "--is-shallow-repository").strip() == "true":
            return "; this clone is shallow, so fetch its history with `git fetch --unshallow` (in CI: fetch-depth: 0)"
    return ""


def without_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)
