"""Which of a program's files its code names. Where a macro gives an #include, the others are only guessed at."""

import os
import re
from collections.abc import Collection, Mapping, Set
from pathlib import PurePath

_FILE_NAME = re.compile(r'(?=["<]([^"<>\n]+)[">])|(?<![\w./+-])([\w./+-]+\.\w+)')


def named_files(named: Set[str], found: Set[str], code: Mapping[str, str], folders: Collection[str]) -> set[str]:
    """Those `named`, and each one `found` whose path, as an #include gives it, stands in a named file's `code`."""
    files, words, places, new = set[str](), set[str](), set(folders), set(named)
    while new:
        files |= new
        words.update("".join(match) for file in new & code.keys() for match in _FILE_NAME.findall(code[file]))
        places.update(str(PurePath(file).parent) for file in new & code.keys())
        new = {os.path.normpath(PurePath(place, word)) for place in places for word in words} & (found - files)
    return files
