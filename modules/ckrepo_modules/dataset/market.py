"""Reads Matrix Market with SciPy, behind a strict check: alone, SciPy takes 1.5D+02 for 1.5 and 1,5 for 1."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import numpy as np
from scipy.io import mmread
from scipy.sparse import coo_array

from ckrepo import CkError, timer
from ckrepo_modules.dataset.market_header import MAX_LINE_BYTES, Header, read_header

BLOCK_BYTES = 1 << 17
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_WHOLE = r"-?\d++"
_REAL = r"-?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|inf|infinity|nan)"
_VALUES = {"pattern": {}, "complex": {"real": _REAL, "imaginary": _REAL}}
_VALUES |= {"real": {"value": _REAL}, "double": {"value": _REAL}}
_VALUES |= {"integer": {"value": _WHOLE}, "unsigned-integer": {"value": _WHOLE}}
_FORTRAN = bytes.maketrans(b"Dd\v\f", b"ee  ")
_COMMENT_OR_PLUS = re.compile(rb"%.*|\+(?<!\S\+)(?=[\d.iInN])")
_BARE_EXPONENT = re.compile(rb"(\.\d*+)(?=[-+]\d{3}(?!\S))")  # Fortran writes 1.5E-100 as 1.5-100


def read_market(stream: IO[bytes]) -> Any:
    """A SciPy CSR array, with symmetry expanded and repeated positions summed. `stream` must be seekable."""
    text = io.TextIOWrapper(stream, "latin-1")  # it takes any line end, and a comment in any encoding
    try:
        header = read_header(text)
        with timer("parse"):
            matrix = _parse(text, header)
    finally:
        text.detach()
    with timer("convert to CSR"):
        if header.layout == "array":  # its zeros are entries too, apart from a diagonal that is not stored
            stored = ~np.eye(header.rows, dtype=bool) if header.symmetry == "skew-symmetric" else True
            positions = np.nonzero(np.broadcast_to(stored, matrix.shape))
            matrix = coo_array((matrix[positions], positions), shape=matrix.shape)
        if header.symmetry != "general":
            _check_symmetry(matrix, header)
        csr = matrix.tocsr()
        if header.field.endswith("integer") and csr.nnz:
            _check_integer_range(matrix, csr, header)
        return csr


class _BlockStream:
    """What SciPy reads from. An error cannot pass through its C++, so it ends the stream and is kept."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.blocks, self.block = blocks, io.BytesIO()
        self.error: BaseException | None = None

    def read(self, size: int = -1) -> bytes:
        if data := self.block.read(size):
            return data
        try:
            self.block = io.BytesIO(next(self.blocks, b""))
        except BaseException as error:
            self.error = error
        return self.block.read(size)


def _parse(text: IO[str], header: Header) -> Any:
    source = _BlockStream(_checked_blocks(text, header))
    try:
        matrix = mmread(source)
    except (ValueError, OverflowError) as error:
        raise source.error or CkError(_explain(str(error), text, header)) from None
    if source.error:
        raise source.error
    return matrix


def _explain(message: str, text: IO[str], header: Header) -> str:
    """SciPy's complaint about a well-formed line: an index or an integer is out of range."""
    if not (found := re.match(r"Line (\d+): ", message)) or header.layout == "array":
        return f"a value does not fit a 64-bit {header.field} ({message}); write `real` in the banner"
    text.seek(0)
    line = _quote(int(found[1]), next(islice(text, int(found[1]) - 1, None)))
    limit = f", or beyond a 64-bit {header.field}" if header.field.endswith("integer") else ""
    return f"{line}, outside the {header.rows} x {header.cols} matrix{limit}; indices start at 1"


def _quote(number: int, line: str) -> str:
    return f"line {number} is {line.strip()[:80].expandtabs(1)!r}"


def _checked_blocks(text: IO[str], header: Header) -> Iterator[bytes]:
    """The file as SciPy reads it rightly. With all digits as 0 few lines differ, and only those are matched."""
    columns = ({"row": _WHOLE, "column": _WHOLE} if header.layout == "coordinate" else {}) | _VALUES[header.field]
    flowing = len(columns) == 1  # an array's values may share a line
    entry = "[ \t]++".join(columns.values()) + (f"(?:[ \t]++{columns['value']})*+" if flowing else "")
    is_plain = re.compile(f"[ \t]*+(?:{entry}[ \t]*+)?".encode(), re.IGNORECASE).fullmatch
    yield header.as_plain_text()
    number, count = header.lines, 0
    while original := text.read(BLOCK_BYTES) + text.readline(MAX_LINE_BYTES):
        if len(original) - original.rfind("\n") > MAX_LINE_BYTES:
            raise CkError(f"a line is longer than {MAX_LINE_BYTES >> 20} MB; write one entry on each line")
        block = original.encode("latin-1").removesuffix(b"\n")
        distinct = set(shapes := block.translate(_DIGITS_AS_ZERO).split(b"\n"))
        if not all(map(is_plain, distinct)):
            block = _BARE_EXPONENT.sub(rb"\1e", _COMMENT_OR_PLUS.sub(b"", block.translate(_FORTRAN)))
            distinct = set(shapes := block.translate(_DIGITS_AS_ZERO).split(b"\n"))
            if refused := {shape for shape in distinct if not is_plain(shape)}:
                at = next(at for at, shape in enumerate(shapes) if shape in refused)
                line = _quote(number + at + 1, original.split("\n")[at])
                numbers = "decimal points and no commas" if _REAL in columns.values() else "whole numbers"
                kind = f"{header.layout} {header.field}"
                raise CkError(f"{line}, but a {kind} file needs `{' '.join(columns)}`, with {numbers}")
        number += len(shapes)
        if flowing:
            if not count and header.symmetry == "general":
                _check_not_rows(block, header)
            block = b"\n".join(values := block.split())
            count += len(values)
        else:
            count += len(shapes) - sum(shapes.count(shape) for shape in distinct if not shape.strip())
        if count > header.entries:
            raise CkError(f"it holds more entries than the {header.entries:,} that its header calls for")
        yield block + b"\n"
    if count < header.entries:
        raise CkError(f"it holds {count:,} of the {header.entries:,} entries that its header calls for; is it cut off?")


def _check_not_rows(block: bytes, header: Header) -> None:
    if min(header.rows, header.cols) > 1 and len(block.lstrip().partition(b"\n")[0].split()) == header.cols:
        raise CkError("its lines look like rows, but the array format goes by columns; write one value on each line")


def _check_symmetry(matrix: Any, header: Header) -> None:
    """Refuse what contradicts the symmetry, or was counted twice by it."""
    i, j, values = matrix.row, matrix.col, matrix.data
    if header.symmetry != "symmetric":
        on_diagonal = np.flatnonzero(i == j)
        forbidden = values[on_diagonal] if header.symmetry == "skew-symmetric" else values[on_diagonal].imag
        for at in on_diagonal[forbidden != 0][:1]:
            raise CkError(f"a {header.symmetry} matrix cannot hold {values[at]} at ({i[at] + 1},{j[at] + 1})")
    i, j = i[: header.entries], j[: header.entries]  # SciPy puts the mirrored entries after the stored ones
    if header.layout == "coordinate" and (above := i < j).any() and (below := i > j).any():
        side = np.int64(header.rows)
        for position in np.intersect1d(i[above] * side + j[above], j[below] * side + i[below])[:1]:
            row, col = position // side + 1, position % side + 1
            raise CkError(
                f"it is {header.symmetry} but stores both ({row},{col}) and ({col},{row}); "
                "keep one triangle, or write `general` in the banner"
            )


def _check_integer_range(matrix: Any, csr: Any, header: Header) -> None:
    """Sums and negations of integers wrap around silently; sums of floats show where."""
    low, high = int(matrix.data.min()), int(matrix.data.max())
    if max(high, -low) * matrix.nnz >= 2**63:
        sums = coo_array((matrix.data.astype(float), (matrix.row, matrix.col)), shape=matrix.shape).tocsr()
        if (abs(sums.data - csr.data) > 2.0**62).any() or (low == -(2**63) and header.symmetry == "skew-symmetric"):
            raise CkError("an integer passes 64 bits once it is mirrored or summed; write `real` in the banner")
