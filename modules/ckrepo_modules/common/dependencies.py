"""What a build or a run read, apart from its program's declared source, and whether all that is still the same.

The cache of builds, the cache of arrays and the reuse of points all ask here. A dependency is a path, or a lookup
such as `import helper`, `which gzip` or `$PYTHONPATH`, by which another file could come to be found.
"""

import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path

from ckrepo import CkError, home
from ckrepo.documents import read_json
from ckrepo.files import is_settled, stamp_of, write_atomically
from ckrepo_modules.common.digests import digest_of, file_digest

Dependencies = dict[str, str]  # each with its state when it was read; a device or a pipe has none

UNKNOWN = "unknown"  # as a state it never holds
UNSEEN: Mapping[str, str] = {"?": UNKNOWN}  # for reads that could not be watched
ABSENT = "absent"
NOT_FILES = ("/proc/", "/sys/", "/dev/pts/")  # the state of the machine
_BYTECODE = re.compile(r"(.*/)__pycache__/([^./]+)\.[^/]*\.pyc")
_VARIABLE = re.compile(rb"(?<![A-Za-z0-9_])[A-Z][A-Z0-9_]*(?![a-z])")
_OF_THE_SHELL = {"PWD", "OLDPWD", "SHLVL"}  # each shell sets them anew
_CONTENT = "sha256 "
_MODULE_PATH = list(sys.path)  # a worker's, before a program adds to it

_listeners: list[Callable[[Dependencies], object]] = []


@contextmanager
def reporting_to(listener: Callable[[Dependencies], object]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def has_listener() -> bool:
    """False in an application's process, where nothing is recorded."""
    return bool(_listeners)


def report(dependencies: Mapping[str, str]) -> None:
    """Say what the present step has read. It is passed on at once, since the process may crash or hang."""
    for listener in _listeners if dependencies else ():
        listener(dict(dependencies))


def source_of(path: str) -> str:
    """Python reads a module's bytecode in place of its source."""
    return f"{match[1]}{match[2]}.py" if (match := _BYTECODE.fullmatch(path)) else path


def variables_named(source: bytes) -> set[str]:
    """The words that could be environment variables."""
    return {word.decode() for word in _VARIABLE.findall(source)} - _OF_THE_SHELL


def state_of(name: str, *, by_content: bool | None = None, module_path: list[str] = _MODULE_PATH) -> str:
    """A file goes by its size and dates, or by its content while it is so fresh that an edit could keep those."""
    if name.startswith("$"):
        return digest_of(os.environ.get(name[1:]))
    if name.startswith("which "):
        return shutil.which(name.removeprefix("which ")) or ABSENT
    if name.startswith("import "):
        found = PathFinder.find_spec(name.removeprefix("import "), [folder for folder in module_path if folder])
        return (found and found.origin) or ABSENT
    try:
        status = os.stat(name)  # noqa: PTH116
        if stat.S_ISDIR(status.st_mode):
            return digest_of(sorted({*os.listdir(name)} - {"__pycache__"}))  # noqa: PTH208
        if not stat.S_ISREG(status.st_mode):
            return ""
        if by_content or (by_content is None and not is_settled(stamp_of(status))):
            return _CONTENT + file_digest(Path(name))
        return str((status.st_ino, *stamp_of(status)))
    except (OSError, ValueError):
        return ABSENT


def still_hold(dependencies: Mapping[str, str], module_path: list[str] = _MODULE_PATH) -> bool:
    return all(
        not state or state == state_of(name, by_content=state.startswith(_CONTENT), module_path=module_path)
        for name, state in dependencies.items()
    )


def remember(dependencies: Mapping[str, str]) -> str:
    """A hash for a record, which may hold no paths. They stay in the user's cache."""
    import json

    if UNKNOWN in dependencies.values():
        return UNKNOWN
    path = _place_of(digest := digest_of(dependencies))
    if not path.exists():
        with suppress(OSError):  # then the point is measured again
            write_atomically(path, json.dumps(dependencies).encode(), durable=False)
    return digest


def is_current(digest: str) -> bool:
    """Whether what was remembered under this hash is known to be unchanged."""
    try:
        dependencies = read_json(path := _place_of(digest)) if re.fullmatch("[0-9a-f]{32}", str(digest)) else None
    except (OSError, CkError):
        return False
    return (
        isinstance(dependencies, dict) and digest_of(dependencies) == path.stem and still_hold(dependencies, sys.path)
    )


def _place_of(digest: str) -> Path:
    return home.cache_dir() / "dependencies" / f"{digest}.json"
