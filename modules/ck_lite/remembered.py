"""Keeps what was read of programs and their tuning until a ck-lite command has ended, or `refresh` is called."""

import os
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ckrepo import CkError
from ckrepo.changes import watch_changes

Program = str | os.PathLike[str] | Mapping[str, Any]  # "program:NAME", a directory or a dict
T = TypeVar("T")

_MOST_KEPT = 4096

# Reading a program, opening a device and building are not safe beside each other.
lock = threading.RLock()


def address_of(program: Program) -> dict[str, Any]:
    """The keys by which a request names it."""
    if isinstance(program, Mapping):
        return {"program": program}
    if not isinstance(program, str | os.PathLike):
        raise CkError(f'a program is "program:NAME", a directory or a dict, not {program!r:.40}')
    is_entry = isinstance(program, str) and "program:" in program and "/" not in program
    return {"cid": program} if is_entry else {"path": program}


def keep(kept: dict[Any, T], key: Any, value: T) -> T:
    """Add it, and drop the oldest if there are too many. Call it with the lock held."""
    if len(kept) >= _MOST_KEPT:
        del kept[next(iter(kept))]
    kept[key] = value
    return value


class _Memory:
    def __init__(self) -> None:
        self.home = os.environ.get("CK_LITE_HOME")
        self.watch = watch_changes()
        self.seen = self.watch[:]
        self.answers: dict[Any, tuple[str, Any]] = {}  # each with the working directory, if that matters


_memory: _Memory | None = None


def remembered(make: Callable[[Program, dict[str, Any]], T], program: Program, keys: dict[str, Any]) -> T:
    """`make(program, keys)`. It is not kept if they cannot be hashed, as a dict or a list may have changed."""
    global _memory
    memory = _memory
    if memory is None or memory.watch[:] != memory.seen or memory.home != os.environ.get("CK_LITE_HOME"):
        with lock:
            memory = _memory = _Memory()
    key = (make, program, *keys.items(), *map(type, keys.values()))
    try:
        directory, answer = memory.answers[key]
        if not directory or directory == os.getcwd():  # noqa: PTH109
            return answer  # type: ignore[no-any-return]
    except KeyError:
        pass
    except TypeError:
        key = ()
    with lock:
        made = make(program, keys)
        if key:
            is_relative = not os.path.isabs(address_of(program).get("path", "/"))  # noqa: PTH117
            keep(memory.answers, key, (os.getcwd() if is_relative else "", made))  # noqa: PTH109
    return made
