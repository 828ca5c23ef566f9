"""The git commit that a program was measured at."""

import sys
from contextlib import suppress
from typing import Any

from ckrepo import CkError
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.repo.git import run_git


def git_state(program: Program) -> dict[str, Any]:
    """`commit`, and `dirty` if a tracked file was changed or a file of the program is untracked. Empty outside git."""
    if program.commit:
        return {"commit": program.commit, "dirty": False}
    directory = program.directory
    is_installed = program.is_inline or directory.is_relative_to(sys.prefix)  # an environment may lie in a work tree
    if not is_installed and any((folder / ".git").exists() for folder in (directory, *directory.parents)):
        with suppress(CkError, OSError):
            status = run_git(directory, "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno")
            tracked = run_git(directory, "ls-files", "-z").split("\0")
            own = (
                str(path.relative_to(directory)) for path in program.files.values() if path.is_relative_to(directory)
            )
            lines = status.splitlines()
            commit = lines[0].removeprefix("# branch.oid ")
            if commit != "(initial)":
                return {"commit": commit, "dirty": not lines[-1].startswith("#") or not set(own) <= set(tracked)}
    return {}
