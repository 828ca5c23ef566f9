"""Refuses a comparison in which one side ran the other's code, as an absolute path or PYTHONPATH can bring about."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ckrepo import CkError, home
from ckrepo_modules.common.dependencies import UNKNOWN
from ckrepo_modules.common.digests import file_digest
from ckrepo_modules.engine.protocol import Measurement
from ckrepo_modules.program.description.layout import work_tree
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, Job, Program
from ckrepo_modules.repo.git import run_git

_CODE_STARTS = (b"\x7fELF", b"!<arch>")
_CODE_SUFFIXES = (".py", ".h", ".hpp", ".jar", ".class")


class OwnCode:
    def __init__(self, new: Program, old: Program) -> None:
        self.new, self.old = new, old

    def check(self, job: Job, measurement: Measurement) -> None:
        side, is_old = job.program, job.program is self.old
        paths = [*(str(side.files[name]) for name in job.variant.files), *measurement.read]
        files = sorted({Path(os.path.realpath(path)) for path in paths if path.startswith("/")})
        if not self.old.commit:
            foreign = [file for file in files if _has_own(side, self.new if is_old else self.old, file)]
        elif is_old:
            foreign = [file for file in files if self._is_newer(file)]
            foreign += self._within_reach() if UNKNOWN in measurement.read.values() else []
        else:
            return
        if foreign:
            name = os.path.relpath(foreign[0], (self.new if is_old else self.old).directory.resolve())
            raise CkError(
                f"{side.name} would use the other side's {name}, so the comparison would not show a change in it; "
                f"list its source under 'files' in {DESCRIPTION_FILE} on both sides, and reach it by a relative path"
            )

    @cached_property
    def _tree(self) -> Path:
        return work_tree(self.new.directory.resolve()) or self.new.directory

    def _listed(self, *arguments: str) -> set[Path]:
        return {self._tree / name for name in run_git(self._tree, *arguments).split("\0") if name}

    @cached_property
    def _changed(self) -> set[Path]:
        return self._listed("diff", "--name-only", "--no-renames", "-z", str(self.old.commit), "--")

    @cached_property
    def _tracked(self) -> set[Path]:
        return self._listed("ls-files", "-z")

    def _is_newer(self, file: Path) -> bool:
        """Whether it is the work tree's, and differs from the revision's or may have been built since."""
        if not file.is_relative_to(self._tree) or file.is_relative_to(home.cache_dir().resolve()) or not file.is_file():
            return False
        if any(folder in self._changed for folder in (file, *file.parents)):  # a submodule counts as a whole
            return True
        folders = [folder for folder in file.parents if folder.is_relative_to(self._tree)]
        is_installed = any((folder / mark).exists() for folder in folders for mark in ("pyvenv.cfg", "conda-meta"))
        is_hidden = any(part.startswith(".") for part in file.relative_to(self._tree).parts)
        is_tracked = any(path in self._tracked for path in (file, *folders))
        return not (is_tracked or is_installed or is_hidden) and _is_code(file)

    def _within_reach(self) -> list[Path]:
        """Where reads could not be watched: the changed files that a search path leads to, and that are not copied."""
        values = [value for name, value in os.environ.items() if name.endswith(("PATH", "LIB"))]
        folders = _inside(self._tree, [*os.pathsep.join(values).split(os.pathsep), *sys.path[1:]])
        declared = {path.resolve() for path in self.new.files.values()}
        return sorted(file for file in self._changed - declared if any(map(file.is_relative_to, folders)))


def _inside(tree: Path, folders: Iterable[str]) -> list[Path]:
    return [path for folder in folders if folder and (path := Path(folder).resolve()).is_relative_to(tree)]


def _has_own(side: Program, other: Program, file: Path) -> bool:
    """Whether the file lies with the other program, and this one has a different file in the same place."""
    ours, theirs = side.directory.resolve(), other.directory.resolve()
    own = Path(os.path.normpath(ours / os.path.relpath(file, theirs)))
    is_ours = file.is_relative_to(ours) and len(ours.parts) >= len(Path(os.path.commonpath([file, theirs])).parts)
    with suppress(OSError):
        return own != file and not is_ours and own.is_file() and file_digest(own) != file_digest(file)
    return False


def _is_code(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return file.suffix in _CODE_SUFFIXES or stream.read(8).startswith(_CODE_STARTS)
    return False
