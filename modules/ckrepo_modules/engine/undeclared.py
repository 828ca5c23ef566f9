"""Stops a program whose Python code reads or imports a file that belongs to its source, but is not declared.

An edit of such a file would make no new revision, so that tuning would outlive it, and a cluster would not get it.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakKeyDictionary

from ckrepo import CkError
from ckrepo_modules.common import python_reads
from ckrepo_modules.common.dependencies import report
from ckrepo_modules.program.description.layout import import_root, import_roots, work_tree
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, Job, Program

_MODULE_SUFFIXES = (".py", ".so")
_reported: WeakKeyDictionary[Job, int] = WeakKeyDictionary()  # how many dependencies each job has been told of
_checked: dict[Program, set[str]] = {}


def watch(program: Program) -> None:
    """Also lets `import` find the modules that the program lists outside its directory."""
    sys.path[:0] = import_roots(program.files.values(), program.directory)
    python_reads.declared.update(os.path.normpath(path) for path in program.files.values())


def stop_watching() -> None:
    python_reads.forget()
    _checked.clear()


@contextmanager
def checked_reads(job: Job) -> Iterator[None]:
    """For a step of a job. All that Python code has read in this process is reported with the step."""
    if _reported.get(job) != len(read := python_reads.read_so_far()):
        _reported[job] = len(read)
        report(read)
    try:
        yield
    finally:
        checked = _checked.setdefault(job.program, set())
        for path in sorted(python_reads.read_so_far().keys() - checked):
            _check(path, job)
            checked.add(path)


def _check(path: str, job: Job) -> None:
    program, dataset = job.program, job.problem.dataset
    if not path.startswith("/") or python_reads.is_installed(path) or (dataset and path.startswith(f"{dataset.path}/")):
        return
    # A program that is given as a dict has no directory but those of the modules that it names.
    modules = (file.parent for file in program.files.values() if program.is_inline and file.suffix == ".py")
    for folder in (program.directory, *modules):
        if _is_source_in(path, folder):
            raise _undeclared("reads", os.path.relpath(path, folder))
    tree = None if program.is_inline else work_tree(program.directory)
    if tree and _is_source_in(path, tree) and path.endswith(_MODULE_SUFFIXES) and _is_imported(path):
        root = import_root(Path(path))
        raise _undeclared("imports", os.path.relpath(root / Path(path).relative_to(root).parts[0], program.directory))


def _is_source_in(path: str, folder: Path) -> bool:
    """False of hidden files, and of a Python environment that is kept there."""
    parts = path.removeprefix(f"{folder}/").split("/")
    is_hidden = any(part.startswith(".") or part == "site-packages" for part in parts)
    return path.startswith(f"{folder}/") and not is_hidden and os.path.isfile(path)  # noqa: PTH113


def _is_imported(path: str) -> bool:
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return any(isinstance(file, str) and os.path.normpath(file) == path for file in files)


def _undeclared(verb: str, name: str) -> CkError:
    return CkError(f"the program {verb} {name}; list that under 'files' in {DESCRIPTION_FILE}, so that an edit is seen")
