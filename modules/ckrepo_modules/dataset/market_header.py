"""The banner and size line of a Matrix Market file."""

import re
from typing import IO, NamedTuple

from ckrepo.errors import CkError, suggest
from ckrepo_modules.dataset.sparse import check_size

MAX_LINE_BYTES = 16 << 20  # and the most that the header can take
_BANNER_WORDS = {
    "object": ["matrix"],
    "format": ["coordinate", "array"],
    "field": ["real", "double", "integer", "unsigned-integer", "complex", "pattern"],
    "symmetry": ["general", "symmetric", "skew-symmetric", "hermitian"],
}


class Header(NamedTuple):
    layout: str
    field: str
    symmetry: str
    rows: int
    cols: int
    entries: int  # as stored, before symmetry is expanded
    lines: int

    def as_plain_text(self) -> bytes:
        """The header in as many lines as the file's, so that SciPy's line numbers hold."""
        sizes = [self.rows, self.cols, self.entries][: 3 if self.layout == "coordinate" else 2]
        banner = f"%%MatrixMarket matrix {self.layout} {self.field} {self.symmetry}"
        return "\n".join([banner, *"%" * (self.lines - 2), " ".join(map(str, sizes)), ""]).encode()


def read_header(text: IO[str]) -> Header:
    """`text` is decoded as Latin-1."""
    words: list[str] = []
    size = number = 0
    while size < MAX_LINE_BYTES and (line := text.readline(MAX_LINE_BYTES)):
        size, number = size + len(line), number + 1
        line = line.removeprefix("\xef\xbb\xbf").strip()  # the BOM of UTF-8
        if not words and re.match("%%? ?matrixmarket", line, re.IGNORECASE):
            words = _banner_words(line)
        elif line and not line.startswith("%"):
            if not words:
                break
            return Header(words[0], words[1], words[2], *_sizes(line, words[0], words[2]), number)
    if not words:
        raise CkError(
            "it does not start with a line like `%%MatrixMarket matrix coordinate real general` in ASCII or UTF-8, "
            "and is not a .npy or .npz file; for raw binary give --dtype, and for a file that a command reads, --plain"
        )
    raise CkError(f"no size line follows the banner within {MAX_LINE_BYTES >> 20} MB")


def _banner_words(line: str) -> list[str]:
    words = line[:200].lower().lstrip("% ").split()[1:]
    if len(words) != len(_BANNER_WORDS):
        raise CkError(f"its banner {line[:80]!r} must read `%%MatrixMarket matrix FORMAT FIELD SYMMETRY`")
    for word, (role, known) in zip(words, _BANNER_WORDS.items(), strict=True):
        if word not in known:
            raise CkError(f"its banner gives the unknown {role} {word!r}{suggest(word, known)}")
    if words[1:3] == ["array", "pattern"]:
        raise CkError("its banner says array and pattern, but a pattern needs the coordinate format")
    return words[1:]


def _sizes(line: str, layout: str, symmetry: str) -> tuple[int, int, int]:
    wanted = ["rows", "columns", "entries"][: 3 if layout == "coordinate" else 2]
    numbers = line[:1000].partition("%")[0].split()
    if len(numbers) != len(wanted) or not all(re.fullmatch(r"\+?[0-9]{1,30}", number) for number in numbers):
        raise CkError(f"its size line is {line[:80]!r}, but the {layout} format needs `{' '.join(wanted)}`")
    rows, cols, *given = map(int, numbers)
    if symmetry != "general" and rows != cols:
        raise CkError(f"a {symmetry} matrix must be square, not {rows} x {cols}")
    triangle = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    entries = given[0] if given else rows * cols if symmetry == "general" else triangle
    check_size(rows, cols, entries)
    return rows, cols, entries
