"""Learns from Python's audit events what users' code imports and opens in this process.

A module is imported once and serves every later caller, so all that was read counts for all that follows.
"""

import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

import ckrepo
import ckrepo_modules
from ckrepo import home
from ckrepo_modules.common.dependencies import (
    NOT_FILES,
    UNSEEN,
    Dependencies,
    report,
    source_of,
    state_of,
    variables_named,
)

CK_LITE = tuple(f"{package.__path__[0]}/" for package in (ckrepo, ckrepo_modules))
_CALLER = str(Path(__file__).with_name("user_code.py"))
_STANDARD = (f"{sysconfig.get_path('stdlib')}/", "<frozen")
_PACKAGES = tuple(f"{folder}/" for folder in (*site.getsitepackages(), site.getusersitepackages()))
_IN_EVERY_KEY = tuple(f"{folder}numpy" + end for folder in _PACKAGES for end in "/.")  # by its version
_STARTS = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec"}
_EVENTS = {"open", "import", "ctypes.dlopen", "sqlite3.connect", "os.listdir", "os.scandir", *_STARTS}

_read: Dependencies = {}
_written: set[str] = set()
declared: set[str] = set()  # the programs' own files, which count in their revisions instead
_libraries: list[set[str]] = []  # those that were loaded before users' code last asked for one
_busy = threading.local()
owns_threads = threading.Event()  # set in a worker. In an application, other threads have nothing to do with us


def is_installed(path: str) -> bool:
    return path.startswith((*_PACKAGES, *_STANDARD))


def read_so_far() -> Dependencies:
    if _libraries:
        with _unheard():
            add({path: state_of(path) for path in _loaded_libraries() - _libraries.pop() if _counts(path)})
    return dict(_read)


def add(dependencies: Mapping[str, str]) -> None:
    """Count these for all that this process does from now on."""
    fresh = {name: state for name, state in dependencies.items() if state and name not in _read}
    _read.update(fresh)
    report(fresh)


def forget() -> None:
    """Installed packages stay imported, so they go on counting."""
    for name in [name for name in _read if not is_installed(name)]:
        del _read[name]
    _written.clear()
    declared.clear()


def read_source(path: Path) -> bytes:
    """No event tells of a look at the environment, so code that may take one depends on the variables that it names."""
    with _unheard():
        source = path.read_bytes()
    if b"environ" in source or b"getenv" in source:
        add({f"${name}": state_of(f"${name}") for name in variables_named(source)})
    return source


@cache
def listen() -> None:
    sys.addaudithook(_on_event)


@contextmanager
def _unheard() -> Iterator[None]:
    _busy.now = True
    try:
        yield
    finally:
        _busy.now = False


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or getattr(_busy, "now", False):
        return
    callers = _callers(sys._getframe().f_back)
    if callers is None:
        return
    with _unheard():
        if event in _STARTS:  # a library's own helper, such as a compiler, changes with that library
            nearest = next((file for file in callers if not _is_standard(file)), "")
            add({} if is_installed(nearest) else UNSEEN)
        elif event in ("import", "ctypes.dlopen"):
            library = arguments[event == "import"]
            if library and not _libraries:
                _libraries.append(_loaded_libraries())
            if library and "/" in (path := os.fsdecode(library)):
                _note(path, imported=event == "import")
            elif library:
                add({"$LD_LIBRARY_PATH": state_of("$LD_LIBRARY_PATH")})
        elif isinstance(arguments[0], str | bytes | os.PathLike):
            _on_path(event, os.fsdecode(arguments[0]), arguments, imported=callers[0].startswith("<frozen importlib"))


def _on_path(event: str, path: str, arguments: tuple[Any, ...], *, imported: bool) -> None:
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        _written.add(os.path.abspath(path))  # noqa: PTH100
    elif event == "open" or not imported:  # to find a module, Python lists every folder of its path
        _note(source := source_of(path), imported=imported)
        if imported and source != path and not is_installed(path):
            raise FileNotFoundError(path)  # bytecode goes by whole seconds, and misses a quick edit


def _note(path: str, *, imported: bool) -> None:
    """A relative path is kept as it is too, as it means another file in another directory."""
    whole = os.path.abspath(path)  # noqa: PTH100 (links stay as they are named)
    if whole in _read or not _counts(whole):
        return
    names = [whole, *([] if path.startswith("/") else [f"./{path}"])]
    if imported and not is_installed(whole):
        folders = [f"{os.path.abspath(folder)}/" for folder in sys.path]  # noqa: PTH100
        tops = {whole.removeprefix(folder).split("/")[0] for folder in folders if whole.startswith(folder)}
        names += [f"import {top.partition('.')[0]}" for top in tops if not top.startswith(".")]
    add({name: state_of(name) for name in names})


def _counts(path: str) -> bool:
    is_fixed = _is_standard(path) or path.startswith((*CK_LITE, *_IN_EVERY_KEY, *NOT_FILES, _scratch()))
    return not is_fixed and "/__pycache__" not in path and path not in declared and path not in _written


def _scratch() -> str:
    """Where commands write the files that a check reads."""
    return f"{(home.cache_dir() / 'work').resolve()}/"


def _is_standard(path: str) -> bool:
    return path.startswith(_STANDARD) and not path.startswith(_PACKAGES)


def _callers(frame: FrameType | None) -> list[str] | None:
    """The files of the calls that lead here from ck-lite, innermost first; None if users' code is not among them."""
    files: list[str] = []
    while frame and not frame.f_code.co_filename.startswith(CK_LITE):
        files.append(frame.f_code.co_filename)
        frame = frame.f_back
    if frame and frame.f_code.co_filename == _CALLER:
        return [*files, _CALLER]
    is_called = frame or (owns_threads.is_set() and threading.current_thread() is not threading.main_thread())
    return files if is_called and any(not is_installed(file) and file != "<string>" for file in files) else None


def _loaded_libraries() -> set[str]:
    with suppress(OSError):
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
        return {line[line.index("/") :] for line in lines if " r-xp " in line and "/" in line}
    return set()
