"""Meets a CK program's dependency on a library: by a setting, a `package` entry with sources, or the system."""

import subprocess
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ckrepo import CkError, Entry, Target
from ckrepo.entries import tags_of
from ckrepo.lookup import list_entries
from ckrepo.settings import load_settings, settings_path
from ckrepo.values import split_words

_FOLDER = "packages"
_COMPILERS = {".c": "$CC", ".cc": "$CXX", ".cpp": "$CXX", ".cxx": "$CXX"}
_HEADERS = (".h", ".hpp")
_ARCHIVES = (".tar", ".tar.bz2", ".tar.gz", ".tar.xz", ".tgz")
_MOST_BYTES = 64 << 20
_PLAIN_TAGS = ("lib", "rtl")  # they name no library


class Library(NamedTuple):
    """`steps` compile its `files`, and `flags` make a program use it."""

    flags: list[str]
    steps: tuple[list[str], ...] = ()
    files: Mapping[str, bytes] = {}


def find_library(tags: list[str]) -> Library:
    for key, flags in load_settings().libraries.items():
        if set(tags_of({"tags": key})) <= set(tags):
            try:
                return Library([*map(str, flags)] if isinstance(flags, list) else split_words(str(flags or "")))
            except CkError as error:
                raise CkError(f"{settings_path()}: the flags of the library {key!r} are bad: {error}") from error
    for entry in list_entries(Target("", "package", ""), tags):
        if (library := _packaged(entry)).steps:
            return library
    if name := _installed({tag.lower() for tag in tags} - {*_PLAIN_TAGS}):
        return Library([f"-l{name}"])
    raise CkError(
        f"it needs the library {','.join(tags)}; add a repository with a package of these tags, install it, or put "
        f"its flags in {settings_path()}, as in: libraries: {{'{','.join(tags)}': -I/opt/x/include -L/opt/x/lib -lx}}"
    )


def _packaged(entry: Entry) -> Library:
    """The package's own scripts are never run."""
    files, size = {}, 0
    try:
        for name, content in _sources(entry.path):
            if (size := size + len(content)) > _MOST_BYTES:
                raise CkError(f"{entry} has more than {_MOST_BYTES >> 20} MB of sources")
            files[f"{_FOLDER}/{entry.name}/{name}"] = content
    except (tarfile.TarError, EOFError, OSError) as error:
        raise CkError(f"the sources of {entry} cannot be read: {error}") from error
    paths = [PurePosixPath(name) for name in sorted(files)]
    includes = list(dict.fromkeys(f"-I{path.parent}" for path in paths if path.suffix in _HEADERS))
    sources = [path for path in paths if path.suffix in _COMPILERS]
    steps = [[_COMPILERS[path.suffix], "-O2", *includes, "-c", str(path), "-o", f"{path}.o"] for path in sources]
    return Library([*includes, *(f"{path}.o" for path in sources)], tuple(steps), files)


def _sources(directory: Path) -> Iterator[tuple[str, bytes]]:
    suffixes = (*_COMPILERS, *_HEADERS)
    for path in sorted(path for path in directory.rglob("*") if path.is_file()):
        if path.suffix in suffixes:
            yield str(path.relative_to(directory)), path.read_bytes()
        elif path.name.endswith(_ARCHIVES):
            with tarfile.open(path) as archive:
                for member in archive:
                    name = PurePosixPath(member.name)
                    is_inside = not name.is_absolute() and ".." not in name.parts
                    if (
                        is_inside
                        and member.isfile()
                        and name.suffix in suffixes
                        and (file := archive.extractfile(member))
                    ):
                        yield str(name), file.read(_MOST_BYTES + 1)


def _installed(names: set[str]) -> str | None:
    """The linker's name for a library that one of the tags names. Tags are in lower case, unlike libOpenCL."""
    with suppress(OSError):
        printed = subprocess.run(["cc", "-print-search-dirs"], capture_output=True, text=True, check=False).stdout
        for folder in filter(None, printed.rpartition("=")[2].strip().split(":")):
            for path in sorted(Path(folder).glob("lib*")):
                if path.suffix in (".so", ".a") and path.stem[3:].lower() in names:
                    return path.stem[3:]
    return None
