"""The git commit that a program was measured at, and its place in the history."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ckrepo import CkError, home
from ckrepo.documents import read_json
from ckrepo.files import write_atomically
from ckrepo_modules.common.point import Provenance
from ckrepo_modules.program.description.layout import work_tree
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.repo.git import run_git


def git_state(program: Program) -> Provenance:
    """`git` and `history`, for a point's provenance. Empty outside git."""
    if program.commit:
        return {"git": {"commit": program.commit, "dirty": False}}
    return {} if program.is_inline else work_tree_state(program.directory, program.files.values())


def work_tree_state(directory: Path, files: Iterable[Path] = ()) -> Provenance:
    """It is dirty if one of `files` is untracked, or a tracked file was changed, which also keeps it out of history."""
    # Our own directories and a Python environment may lie in a work tree.
    is_apart = directory.is_relative_to(sys.prefix) or directory.is_relative_to(home.cache_dir())
    if not is_apart and work_tree(directory):
        with suppress(CkError, OSError):
            status = run_git(directory, "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno")
            tracked = run_git(directory, "ls-files", "-z").split("\0")
            own = (str(path.relative_to(directory)) for path in files if path.is_relative_to(directory))
            lines = status.splitlines()
            commit, is_edited = lines[0].removeprefix("# branch.oid "), not lines[-1].startswith("#")
            if commit != "(initial)":
                state: Provenance = {"git": {"commit": commit, "dirty": is_edited or not set(own) <= set(tracked)}}
                return state if is_edited else state | {"history": place_of(directory, commit)}
    return {}


def place_of(directory: Path, commit: str) -> dict[str, Any]:
    """Its `date`, and its `number` along first parents, which a shallow clone cannot tell. It is cached."""
    path = home.cache_dir() / "commits" / f"{commit}.json"
    with suppress(OSError, CkError):
        return dict(read_json(path))
    dates = run_git(directory, "log", "--no-show-signature", "--first-parent", "--format=%ct", commit, "--").split()
    place = {"date": int(dates[0])}
    if run_git(directory, "rev-parse", "--is-shallow-repository").strip() != "true":
        place["number"] = len(dates)
        with suppress(OSError):
            write_atomically(path, json.dumps(place).encode(), durable=False)
    return place
