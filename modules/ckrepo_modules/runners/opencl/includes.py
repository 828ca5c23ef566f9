"""Writes a source's includes into it.

Drivers cache builds by the main file's text, so they would miss a changed header, and some cannot take
a path with a space. `#line` keeps the user's file and line in the compiler's messages.
"""

import json
import re

from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.program.description.reader import INCLUDE
from ckrepo_modules.program.runner import Reader

MAX_SOURCE_CHARACTERS = 16 << 20
MAX_INCLUDE_DEPTH = 100

_COMMENT_OR_INCLUDE = re.compile(rf'{INCLUDE.pattern}|//.*|"(?:[^"\\\n]|\\.)*"|/\*(?s:.*?)(?:\*/|\Z)', re.MULTILINE)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b.*$", re.MULTILINE)


def inline_includes(name: str, folders: list[str], reader: Reader) -> str:
    reader.note_includes(name, folders)
    room = MAX_SOURCE_CHARACTERS

    def expand(file: str, including: tuple[str, ...]) -> str:
        nonlocal room
        text, once = _PRAGMA_ONCE.subn("", reader.text(file))
        room -= max(len(text), 4096)
        if room < 0 or len(including) > MAX_INCLUDE_DEPTH:
            limits = f"{MAX_SOURCE_CHARACTERS >> 20} MB or {MAX_INCLUDE_DEPTH} levels"
            raise reader.error("source", f"with its includes it is past the limit of {limits}")

        def replace(match: re.Match[str]) -> str:
            included = match[1] and reader.find_include(match[1], file, folders)
            if not included:  # a comment, or a file for the compiler to find or to miss
                return match[0]
            if included in (file, *including):  # its guard would make it empty
                return ""
            return f"{expand(included, (*including, file))}\n{_line(text.count(chr(10), 0, match.end()) + 2, file)}"

        body = f"{_line(1, file)}\n{_COMMENT_OR_INCLUDE.sub(replace, text)}"
        guard = f"ONCE_{digest_of(file)}"
        return f"#ifndef {guard}\n#define {guard}\n{body}\n#endif" if once else body

    return expand(name, ())


def _line(number: int, file: str) -> str:
    return f"#line {number} {json.dumps(file, ensure_ascii=False)}"
