"""Where a program's files lie: in a copy of it, on Python's path and in a work tree."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePath

from ckrepo import home
from ckrepo.files import staged_directory


def nested_root(root: Path, names: Iterable[str]) -> Path:
    """Where the program's own directory goes, so that a name such as `../common/x.h` stays below `root`."""
    depth = max((PurePath(name).parts.count("..") for name in names), default=0)
    return root.joinpath(*["_"] * depth)


def place_for(directory: Path, name: str) -> Path:
    path = Path(os.path.normpath(directory / name))
    path.parent.mkdir(parents=True, exist_ok=True)
    directory.mkdir(parents=True, exist_ok=True)
    return path


def laid_out_once(directory: Path, fill: Callable[[Path], object]) -> Path:
    """A directory that is named by its content. If it is missing, `fill` writes it, and others see it only whole."""
    if not directory.exists():
        with suppress(FileExistsError), staged_directory(directory) as stage:
            fill(stage)
    return directory


def cached_program(digest: str) -> Path:
    return home.cache_dir() / "programs" / digest


def place_files(directory: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        place_for(directory, name).write_bytes(content)


def import_root(file: Path) -> Path:
    """The folder that must be on Python's path for a module to be found."""
    return next(folder for folder in file.parents if not (folder / "__init__.py").exists())


def import_roots(files: Iterable[Path], directory: Path) -> list[str]:
    """Those of the modules among a program's files that lie outside its directory."""
    modules = sorted(Path(os.path.normpath(file)) for file in files if file.suffix == ".py")
    return list(dict.fromkeys(str(import_root(file)) for file in modules if not file.is_relative_to(directory)))


def work_tree(directory: Path) -> Path | None:
    return next((folder for folder in (directory, *directory.parents) if (folder / ".git").exists()), None)
