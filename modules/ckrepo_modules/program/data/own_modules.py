"""The Python modules of a program, in a worker that may hold two revisions of it."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType

import ckrepo
import ckrepo_modules
from ckrepo_modules.program.data.undeclared import may_be_source, undeclared
from ckrepo_modules.program.description.model import Job, Program

_CK_LITE = tuple(f"{package.__path__[0]}/" for package in (ckrepo, ckrepo_modules))


@dataclass
class _Space:
    files: set[str]
    roots: list[str]  # from which those outside the program's directory are imported
    parked: dict[str, ModuleType] = field(default_factory=dict)


_spaces: dict[Path, _Space] = {}  # the last one is in force


@contextmanager
def own_modules(job: Job) -> Iterator[None]:
    """Let `import` find this program's own modules, and none of another's."""
    _enter(job.program)
    tree = None if job.program.is_inline else _work_tree(job.program.directory)
    before = set(sys.modules if tree else ())
    try:
        yield
    finally:
        if tree:
            _refuse_undeclared(job, tree, sys.modules.keys() - before)


def _enter(program: Program) -> None:
    if program.directory == next(reversed(_spaces), None):
        return
    _park()
    if (space := _spaces.pop(program.directory, None)) is None:
        files = {os.path.normpath(path) for path in program.files.values() if path.suffix == ".py"}
        outside = (Path(file) for file in sorted(files) if not Path(file).is_relative_to(program.directory))
        space = _Space(files, list(dict.fromkeys(map(_import_root, outside))))
    _spaces[program.directory] = space
    sys.modules.update(space.parked)
    sys.path[:0] = space.roots


def leave_programs() -> None:
    _park()
    _spaces.clear()


def _park() -> None:
    if (space := next(reversed(_spaces.values()), None)) and space.files:
        own = [name for name, file in _files_of(list(sys.modules)).items() if file in space.files]
        # A package without __init__.py has no file, but holds on to its modules.
        tops = {name.partition(".")[0] for name in own} & sys.modules.keys()
        space.parked = {name: sys.modules.pop(name) for name in {*own, *tops}}
        for root in set(space.roots) & set(sys.path):
            sys.path.remove(root)


def _import_root(file: Path) -> str:
    return str(next(folder for folder in file.parents if not (folder / "__init__.py").exists()))


def _files_of(names: Iterable[str]) -> dict[str, str]:
    modules = {name: sys.modules.get(name) for name in names}
    files = {name: vars(module).get("__file__") for name, module in modules.items() if isinstance(module, ModuleType)}
    return {name: os.path.normpath(file) for name, file in files.items() if isinstance(file, str)}


def _refuse_undeclared(job: Job, tree: str, imported: Iterable[str]) -> None:
    """A library in the program's own git work tree is edited with it, so it must count as source."""
    program, dataset = job.program, job.problem.dataset
    others = (*_CK_LITE, f"{dataset.path}/") if dataset else _CK_LITE
    for file in sorted(set(_files_of(imported).values()) - _spaces[program.directory].files):
        if file.startswith(tree) and not file.startswith(others) and may_be_source(file, tree):
            top = Path(root := _import_root(Path(file)), Path(file).relative_to(root).parts[0])
            raise undeclared("imports", os.path.relpath(top, program.directory))


@cache
def _work_tree(directory: Path) -> str | None:
    return next((f"{folder}/" for folder in (directory, *directory.parents) if (folder / ".git").exists()), None)
