"""Stops a program's Python code from reading a file of the program that does not count as its source.

An edit of such a file would go unseen, so a cached reference or a held point would stand in for the new one.
"""

import os
import sys
import sysconfig
import traceback
from functools import cache
from typing import Any

from ckrepo import CkError
from ckrepo_modules.common.user_code import is_user_code
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, Program

_NOT_SOURCE = ("__pycache__", "site-packages")
_OWN_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), "")  # noqa: PTH118
_declared: dict[str, set[str]] = {}  # by the program's directory


def refuse_undeclared_reads(program: Program) -> None:
    # A program that is given as a dict has no directory but those of the modules that it names.
    modules = [path.parent for path in program.files.values() if program.is_inline and path.suffix == ".py"]
    for directory in (program.directory, *modules):
        _declared[os.path.join(directory, "")] = set(map(str, program.files.values()))  # noqa: PTH118
    _listen()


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
    if may_be_source(path, holder) and any(is_user_code(frame.f_code.co_filename) for frame, _ in frames):
        raise undeclared("reads", path.removeprefix(holder))


def may_be_source(path: str, inside: str) -> bool:
    """False of hidden files, and of a Python environment that is kept there."""
    parts = path.removeprefix(inside).split("/")
    return not path.startswith(_OWN_LIBRARY) and not any(part.startswith(".") or part in _NOT_SOURCE for part in parts)


def undeclared(verb: str, name: str) -> CkError:
    return CkError(f"the program {verb} {name}; list that under 'files' in {DESCRIPTION_FILE}, so that an edit is seen")
