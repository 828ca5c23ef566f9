"""Lines of numbers, parsed strictly: a token is read whole or refused."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

Columns = list[NDArray[Any]]

_PLAIN_BYTES = bytes.maketrans(b"\t\v\f\rDd", b"   \nee")
_SPACE, _TAB, _NEWLINE = b" \t\n"
_CACHED_BYTES = 1 << 17  # larger temporary arrays cost fresh pages of memory each time
_COMMENT = re.compile(rb"%[^\r\n]*")
_LEADING_PLUS = re.compile(rb"\+(?<!\S\+)(?=\d)")
_BARE_EXPONENT = re.compile(rb"(\.\d*)(?=[-+]\d{3}(?!\S))")  # Fortran writes 1.5E-100 as 1.5-100


def parse_lines(text: bytearray, dtypes: Sequence[str], *, flowing: bool = False) -> Columns:
    """One column for each dtype; raises ValueError. With `flowing`, line ends are like any other space.

    Arrow wants one space between plain numbers. Most files are so, and only the others pay for tidying.
    Spaces in `text` may be turned into tabs.
    """
    if b"x" in text or b"X" in text:  # Arrow would read hexadecimal integers, and wrap them
        text = bytearray(_COMMENT.sub(b"", text))
        if b"x" in text.lower():
            raise ValueError("not a decimal number")
    with suppress(ValueError):
        return _parse(text, dtypes)
    with suppress(ValueError):
        return _parse(_padding_as_tabs(text), dtypes)
    with suppress(ValueError):
        return _parse(_single_spaced(text, flowing), dtypes)
    plain = _LEADING_PLUS.sub(b"", _BARE_EXPONENT.sub(rb"\1e", _COMMENT.sub(b"", text)))
    return _parse(_single_spaced(plain, flowing), dtypes)


def first_refused_line(text: bytearray, parse: Callable[[bytearray], object]) -> tuple[int, bytearray]:
    """The index and text of the first line at which `parse` raises ValueError."""
    lines = text.splitlines(keepends=True)
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            parse(bytearray().join(lines[low:middle]))
            low = middle
        except ValueError:
            high = middle
    return low, lines[low]


def _padding_as_tabs(text: bytearray) -> bytearray:
    """Arrow trims tabs from a number, so aligned columns need no byte moved."""
    if text.startswith(b" "):
        text[0] = _TAB
    for start in range(0, len(text), _CACHED_BYTES):
        codes = np.frombuffer(text, np.uint8)[start : start + _CACHED_BYTES + 1]
        codes[1:] -= ((codes[1:] == _SPACE) & (codes[:-1] <= _SPACE)) * np.uint8(_SPACE - _TAB)
    return text


def _single_spaced(text: bytes | bytearray, flowing: bool) -> bytes:
    codes = np.frombuffer(b"\n" + text.translate(_PLAIN_BYTES) + b"\n", np.uint8)
    if flowing:
        return np.where(codes == _SPACE, np.uint8(_NEWLINE), codes).tobytes()
    this, following = codes[:-1], codes[1:]
    codes = this[(this != _SPACE) | ((following != _SPACE) & (following != _NEWLINE))]
    return bytes(codes.data).replace(b"\n ", b"\n")


def _parse(text: bytes | bytearray, dtypes: Sequence[str]) -> Columns:
    types = {str(place): pa.type_for_alias(dtype) for place, dtype in enumerate(dtypes)}
    if not text or text.isspace():
        return [np.empty(0, dtype) for dtype in dtypes]
    table = csv.read_csv(
        pa.BufferReader(text),
        csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(delimiter=" ", quote_char=False),
        csv.ConvertOptions(column_types=types, null_values=[]),
    ).combine_chunks()
    if not table.num_rows:
        return [np.empty(0, dtype) for dtype in dtypes]
    return [np.from_dlpack(column.chunk(0)) for column in table.columns]  # to_numpy() would import pandas
