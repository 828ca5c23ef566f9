"""The directory that a command runs in, which each repetition finds as the first one did."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ckrepo.files import writing_to

_EARLIER_NS = 4 * 10**9  # files are dated back, so that a write changes the date however coarse the clock is
_BYTECODE = "__pycache__"  # it is kept, or each repetition would time Python's compiler

_State = tuple[int, ...]


class Workspace:
    """A copy of a build. Restoring it costs a look at each file, and a copy of those that changed."""

    def __init__(self, built: Path, root: Path) -> None:
        self.root = root
        self._makers: dict[Path, Callable[[Path], object]] = {root: partial(_copy, built)}
        self._makers |= {root / path.relative_to(built): partial(_copy, path) for path in sorted(built.rglob("*"))}
        self._states: dict[Path, _State] = {}

    def put(self, path: Path, write: Callable[[Path], object]) -> None:
        """Add a file to those that each repetition starts from, or give it another content."""
        for folder in reversed(path.relative_to(self.root).parents):
            self._makers.setdefault(self.root / folder, Path.mkdir)
        self._makers[path] = write
        self._states.pop(path, None)

    def leave_out(self, path: Path) -> None:
        self._makers.pop(path, None)
        self._states.pop(path, None)

    def is_untouched(self, path: Path) -> bool:
        return os.path.lexists(path) and _state(path.lstat()) == self._states.get(path)

    def written(self, folder: Path | None = None) -> Iterator[Path]:
        """What is new or changed since `restore`. A new directory stands for all that it holds."""
        for entry in sorted(os.scandir(folder or self.root), key=lambda entry: entry.name):
            path = Path(entry.path)
            if self._states.get(path) != _state(entry.stat(follow_symlinks=False)):
                yield from () if entry.name == _BYTECODE else (path,)
            elif entry.is_dir(follow_symlinks=False):
                yield from self.written(path)

    def restore(self) -> None:
        for path in list(self.written()) if self.is_untouched(self.root) else [self.root]:
            _remove(path)
        for path, make in self._makers.items():
            if not os.path.lexists(path):
                with writing_to(path):
                    make(path)
                date = path.lstat().st_mtime_ns - _EARLIER_NS
                os.utime(path, ns=(max(date, 0),) * 2, follow_symlinks=False)
                self._states[path] = _state(path.lstat())


def _state(status: os.stat_result) -> _State:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _copy(source: Path, copy: Path) -> None:
    if source.is_dir() and not source.is_symlink():
        copy.mkdir()
    else:
        shutil.copy2(source, copy, follow_symlinks=False)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        path.chmod(0o700)  # a command may have made it read-only
        for child in path.iterdir():
            _remove(child)
        path.rmdir()
    else:
        path.unlink(missing_ok=True)
