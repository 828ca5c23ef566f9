"""Stops a program's Python code from reading or importing a file that does not count as its source.

An edit of such a file would go unseen, so a cached reference or a recorded point would stand in for the new one.
"""

import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import ckrepo
import ckrepo_modules
from ckrepo import CkError
from ckrepo_modules.common.user_code import is_user_code
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, Job, Program

_CK_LITE = tuple(f"{package.__path__[0]}/" for package in (ckrepo, ckrepo_modules))
_NOT_SOURCE = ("__pycache__", "site-packages")
_OWN_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), "")  # noqa: PTH118
_declared: dict[str, set[str]] = {}  # by the program's directory


def watch(program: Program) -> None:
    """Also lets `import` find the modules that the program lists outside its directory."""
    outside = (Path(os.path.normpath(path)) for path in program.files.values() if path.suffix == ".py")
    sys.path[:0] = dict.fromkeys(
        _import_root(file) for file in sorted(outside) if not file.is_relative_to(program.directory)
    )
    # A program that is given as a dict has no directory but those of the modules that it names.
    modules = [path.parent for path in program.files.values() if program.is_inline and path.suffix == ".py"]
    for directory in (program.directory, *modules):
        _declared[os.path.join(directory, "")] = set(map(str, program.files.values()))  # noqa: PTH118
    _listen()


@contextmanager
def checked_imports(job: Job) -> Iterator[None]:
    """A library in the program's own git work tree is edited with it, so it must count as source."""
    program, dataset = job.program, job.problem.dataset
    tree = None if program.is_inline else _work_tree(program.directory)
    before = set(sys.modules if tree else ())
    try:
        yield
    finally:
        files = (
            getattr(sys.modules[name], "__dict__", {}).get("__file__")
            for name in (sys.modules.keys() - before if tree else ())
        )
        declared = {os.path.normpath(path) for paths in _declared.values() for path in paths} if tree else set()
        others = (*_CK_LITE, f"{dataset.path}/") if dataset else _CK_LITE
        for file in sorted({os.path.normpath(file) for file in files if isinstance(file, str)} - declared):
            if tree and file.startswith(tree) and not file.startswith(others) and _may_be_source(file, tree):
                top = Path(root := _import_root(Path(file)), Path(file).relative_to(root).parts[0])
                raise _undeclared("imports", os.path.relpath(top, program.directory))


def _import_root(file: Path) -> str:
    return str(next(folder for folder in file.parents if not (folder / "__init__.py").exists()))


@cache
def _work_tree(directory: Path) -> str | None:
    return next((f"{folder}/" for folder in (directory, *directory.parents) if (folder / ".git").exists()), None)


def stop_watching() -> None:
    _declared.clear()


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    is_read = event == "ctypes.dlopen" or (event == "open" and arguments[2] & os.O_ACCMODE == os.O_RDONLY)
    if not is_read or not isinstance(arguments[0], str | os.PathLike):
        return
    path = os.path.abspath(arguments[0])  # noqa: PTH100 (links stay as they are named)
    holders = [directory for directory in _declared if path.startswith(directory)]
    if not holders or any(path in _declared[directory] for directory in holders) or not os.path.isfile(path):  # noqa: PTH113
        return
    holder = max(holders, key=len)
    frames = traceback.walk_stack(sys._getframe())
    if _may_be_source(path, holder) and any(is_user_code(frame.f_code.co_filename) for frame, _ in frames):
        raise _undeclared("reads", path.removeprefix(holder))


def _may_be_source(path: str, inside: str) -> bool:
    """False of hidden files, and of a Python environment that is kept there."""
    parts = path.removeprefix(inside).split("/")
    return not path.startswith(_OWN_LIBRARY) and not any(part.startswith(".") or part in _NOT_SOURCE for part in parts)


def _undeclared(verb: str, name: str) -> CkError:
    return CkError(f"the program {verb} {name}; list that under 'files' in {DESCRIPTION_FILE}, so that an edit is seen")
