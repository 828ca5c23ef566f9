"""Lays a program's files out in another directory."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePath


def nested_root(root: Path, names: Iterable[str]) -> Path:
    """Where the program's own directory goes, so that a name such as `../common/x.h` stays below `root`."""
    depth = max((PurePath(name).parts.count("..") for name in names), default=0)
    return root.joinpath(*["_"] * depth)


def place_for(directory: Path, name: str) -> Path:
    path = Path(os.path.normpath(directory / name))
    path.parent.mkdir(parents=True, exist_ok=True)
    directory.mkdir(parents=True, exist_ok=True)
    return path
