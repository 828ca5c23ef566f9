"""Writes a source's includes into it.

Drivers cache builds by the main file's text, so they would miss a changed header, and some cannot take
a path with a space. `#line` keeps the user's file and line in the compiler's messages.
"""

import json
import os
import re
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ckrepo_modules.backends.opencl.variables import driver_variables
from ckrepo_modules.common.digests import digest_of, file_digest
from ckrepo_modules.program.description.reader import INCLUDE, kernel_library
from ckrepo_modules.program.runner import Reader
from ckrepo_modules.runners.kernels.headers import Headers
from ckrepo_modules.runners.kernels.options import Options, split_options

MAX_SOURCE_CHARACTERS = 16 << 20
MAX_INCLUDE_DEPTH = 100

_COMMENT_OR_INCLUDE = re.compile(rf'{INCLUDE.pattern}|//.*|"(?:[^"\\\n]|\\.)*"|/\*(?s:.*?)(?:\*/|\Z)', re.MULTILINE)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b.*$", re.MULTILINE)
_OTHER_LOOKUP = re.compile(r"__has_include|#[ \t]*(?:include_next|import)\b|\*/[ \t]*#?[ \t]*include\b")
_FILE_NAME = re.compile(r'(?="([^"\n]+\.\w+)")|(?<![\w./+-])([\w./+-]+\.\w+)')
_NO_HEADERS = (".py", ".pkl", ".npy", ".npz", ".yaml")


class Source(NamedTuple):
    text: str
    headers: Headers  # for what only the compiler can resolve
    outside: list[str]  # the hashes of the headers that are no part of the program


def read_source(name: str, options: Options, reader: Reader) -> Source:
    return _Inliner(options, reader).read(name)


class _Inliner:
    """The program's own files go to `reader`, and those that a compiler would find by itself to `outside`."""

    def __init__(self, options: Options, reader: Reader) -> None:
        self.options, self.reader, self.outside = options, reader, Reader(reader.origin)
        self.folders = ["", *options.folders]
        self.imposed = split_options(driver_variables().values(), Path())
        self.unresolved_in: list[str] = []
        self.room = MAX_SOURCE_CHARACTERS

    @cached_property
    def all_folders(self) -> list[str]:
        """A compiler also looks where the driver's variables say, in the working directory, and in pyopencl."""
        package = find_spec("pyopencl")
        bundled = [f"{folder}/cl" for folder in package.submodule_search_locations or ()] if package else []
        return [*self.folders, *map(os.path.abspath, (*self.imposed.folders, ".")), *bundled]

    def read(self, name: str) -> Source:
        first = [self._find(header, "") or self.reader.file(header, "options") for header in self.options.headers]
        for header in self.imposed.headers:
            if found := self.outside.find_include(header, "", self.all_folders):
                self.outside.note_includes(found, self.all_folders)
        for file in (*first, name):
            self._owner(file).note_includes(file, self.folders)
        text = "\n".join(self._expand(file, ()) for file in (*first, name))
        headers = self._candidates(text) if self.unresolved_in else Headers({}, [])
        return Source(text, headers, [file_digest(path) for _, path in sorted(self.outside.files.items())])

    def _owner(self, file: str) -> Reader:
        return self.reader if file in self.reader.files else self.outside

    def _find(self, included: str, includer: str) -> str | None:
        own = includer not in self.outside.files and self.reader.find_include(included, includer, self.folders)
        return own or self.outside.find_include(included, includer, self.all_folders)

    def _expand(self, file: str, including: tuple[str, ...]) -> str:
        text, once = _PRAGMA_ONCE.subn("", self._owner(file).text(file))
        self.room -= max(len(text), 4096)
        if self.room < 0 or len(including) > MAX_INCLUDE_DEPTH:
            limits = f"{MAX_SOURCE_CHARACTERS >> 20} MB or {MAX_INCLUDE_DEPTH} levels"
            raise self.reader.error("source", f"with its includes it is past the limit of {limits}")
        if _OTHER_LOOKUP.search(text):
            self.unresolved_in.append(file)

        def replace(match: re.Match[str]) -> str:
            if not match[1] and match[0].lstrip().startswith("#"):  # a macro names the file
                self.unresolved_in.append(file)
            included = match[1] and self._find(match[1], file)
            if not included:  # a comment, or a file for the compiler to find or to miss
                return match[0]
            if included in (file, *including):  # its guard would make it empty
                return ""
            line = _line(text.count("\n", 0, match.end()) + 2, file)
            return f"{self._expand(included, (*including, file))}\n{line}"

        body = f"{_line(1, file)}\n{_COMMENT_OR_INCLUDE.sub(replace, text)}"
        guard = f"ONCE_{digest_of(file)}"
        return f"#ifndef {guard}\n#define {guard}\n{body}\n#endif" if once else body

    def _candidates(self, text: str) -> Headers:
        """Any header in the include folders may be meant, and any file that the source or the description names."""
        outside, directory = self.outside, self.reader.directory
        beside = [str(self._owner(file).files[file].parent) for file in self.unresolved_in]
        folders = [*beside, *self.folders, str(kernel_library()), *self.all_folders]
        for folder in (*self.folders, *map(os.path.abspath, self.imposed.folders)):
            outside.note_headers_in(folder)
        description = self.reader.origin.read_text(errors="replace")
        for name in {"".join(found) for found in _FILE_NAME.findall(f"{text}\n{description}")}:
            if not name.endswith(_NO_HEADERS):
                outside.find_include(name, "", folders)
        for file in list(outside.files):
            outside.note_includes(file, folders)
        return Headers(
            {os.path.abspath(path): path.read_bytes() for path in outside.files.values()},  # noqa: PTH100
            list(dict.fromkeys(os.path.abspath(directory / folder) for folder in folders)),  # noqa: PTH100
        )


def _line(number: int, file: str) -> str:
    return f"#line {number} {json.dumps(file, ensure_ascii=False)}"
