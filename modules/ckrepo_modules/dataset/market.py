"""Reads Matrix Market. SciPy's reader is not used, since it takes 1.5D+02 for 1.5 and 1,5 for 1 without a word."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ckrepo import CkError, timer
from ckrepo_modules.dataset.market_header import VALUE_COLUMNS, Header, read_header
from ckrepo_modules.dataset.number_lines import Columns, first_refused_line, parse_lines

BLOCK_BYTES = 4 << 20  # each call to Arrow costs a millisecond
MAX_LINE_BYTES = 16 << 20
_THREADS = min(os.cpu_count() or 1, 8)


class _OutsideMatrixError(ValueError):
    pass


def read_market(stream: IO[bytes]) -> Any:
    """A SciPy CSR array, with symmetry expanded and repeated positions summed. `stream` must be seekable."""
    header = read_header(stream)
    with timer("parse"), ThreadPoolExecutor(1) as aside:
        aside.submit(import_module, "scipy.sparse")  # it takes as long as parsing 100 MB
        columns = _read_columns(stream, header)
    with timer("convert to CSR"):
        i, j = columns[:2] if header.layout == "coordinate" else _array_positions(stream, header)
        values = _values(columns[2:] if header.layout == "coordinate" else columns, header)
        if header.symmetry != "general":
            _check_triangle(i, j, values, header)
        matrix = _assemble(i, j, values, header)
        if values.dtype.kind in "iu" and len(values):
            _check_integer_range(matrix, i, j, values, header)
        return matrix


def _column_types(header: Header) -> list[str]:
    return ["int32", "int32"] * (header.layout == "coordinate") + VALUE_COLUMNS[header.field]


def _parse_block(header: Header, text: bytearray) -> Columns:
    dtypes = _column_types(header)
    if header.layout == "array":
        return parse_lines(text, dtypes, flowing=len(dtypes) == 1)
    i, j, *values = parse_lines(text, dtypes)
    if len(i) and (min(i.min(), j.min()) < 1 or i.max() > header.rows or j.max() > header.cols):
        raise _OutsideMatrixError
    return [i - 1, j - 1, *values]


def _blocks(stream: Any) -> Iterator[bytearray]:
    """The rest of the stream, in pieces that end where a line does. Each is read into its place, and never copied."""
    rest = bytearray()
    while True:
        block = rest.ljust(len(rest) + BLOCK_BYTES)
        if not (count := stream.readinto(memoryview(block)[len(rest) :])):
            break
        size = len(rest) + count
        end = block.rfind(b"\n", 0, size) + 1 or block.rfind(b"\r", 0, size - 1) + 1
        rest = block[end:size]
        del block[end:]
        if block:
            yield block
        if len(rest) > MAX_LINE_BYTES:
            raise CkError(f"a line is longer than {MAX_LINE_BYTES >> 20} MB; write one entry on each line")
    yield rest


def _parsed_blocks(stream: IO[bytes], header: Header) -> Iterator[Columns]:
    """Parse a few blocks ahead, on threads, and yield them in order."""
    waiting: deque[tuple[int, bytearray, Future[Columns]]] = deque()

    def oldest() -> Columns:
        offset, text, future = waiting.popleft()
        try:
            return future.result()
        except ValueError:
            raise CkError(_explain_refusal(stream, offset, text, header)) from None

    offset = stream.seek(header.size)
    with ThreadPoolExecutor(_THREADS) as pool:
        for text in _blocks(stream):
            waiting.append((offset, text, pool.submit(_parse_block, header, text)))
            offset += len(text)
            if len(waiting) > _THREADS + 1:
                yield oldest()
        while waiting:
            yield oldest()


def _read_columns(stream: IO[bytes], header: Header) -> Columns:
    columns = [np.empty(header.entries, dtype) for dtype in _column_types(header)]
    count = 0
    for parts in _parsed_blocks(stream, header):
        end = count + len(parts[0])
        if end > header.entries:
            raise CkError(f"it holds more entries than the {header.entries:,} that its header calls for")
        for column, part in zip(columns, parts, strict=True):
            column[count:end] = part
        count = end
    if count < header.entries:
        raise CkError(
            f"it holds {count:,} of the {header.entries:,} entries that its header calls for; is it cut short?"
        )
    return columns


def _explain_refusal(stream: IO[bytes], offset: int, text: bytearray, header: Header) -> str:
    index, line = first_refused_line(text, partial(_parse_block, header))
    stream.seek(0)
    for block in _blocks(stream):
        index += len(block[:offset].splitlines())
        if (offset := offset - len(block)) <= 0:
            break
    place = f"line {index + 1} is {line.strip()[:80].expandtabs(1).decode(errors='replace')!r}"
    try:
        _parse_block(header, line)
    except _OutsideMatrixError:
        return f"{place}, outside the {header.rows} x {header.cols} matrix; indices start at 1"
    except ValueError:
        pass
    names = {"pattern": [], "complex": ["real", "imaginary"]}.get(header.field, ["value"])
    form = " ".join(["row", "column"] * (header.layout == "coordinate") + names)
    numbers = "decimal points and no commas" if "float64" in _column_types(header) else "whole numbers within 64 bits"
    return f"{place}, but a {header.layout} {header.field} file needs `{form}`, with {numbers}"


def _array_positions(stream: IO[bytes], header: Header) -> Columns:
    """The array format goes column by column, and with symmetry holds only the lower triangle."""
    if header.symmetry != "general":
        j, i = np.triu_indices(header.rows, k=int(header.symmetry == "skew-symmetric"))
        return [i.astype(np.int32), j.astype(np.int32)]
    stream.seek(header.size)
    first_line = next(_blocks(stream)).lstrip().splitlines()[0].partition(b"%")[0]
    if header.field != "complex" and min(header.rows, header.cols) > 1 and len(first_line.split()) == header.cols:
        raise CkError("its lines look like rows, but the array format goes by columns; write one value on each line")
    rows, cols = np.arange(header.rows, dtype=np.int32), np.arange(header.cols, dtype=np.int32)
    return [np.tile(rows, header.cols), np.repeat(cols, header.rows)]


def _values(columns: Columns, header: Header) -> NDArray[Any]:
    if header.field == "pattern":
        return np.ones(header.entries)
    if header.field == "complex":
        return np.column_stack(columns).view(np.complex128).ravel()  # arithmetic would turn inf into NaN
    return columns[0]


def _mirrored(values: NDArray[Any], symmetry: str) -> NDArray[Any]:
    return -values if symmetry == "skew-symmetric" else values.conj() if symmetry == "hermitian" else values


def _check_triangle(i: NDArray[Any], j: NDArray[Any], values: NDArray[Any], header: Header) -> None:
    """Refuse what contradicts the symmetry, or would be counted twice by it."""
    if header.symmetry != "symmetric":
        on_diagonal = np.flatnonzero(i == j)
        forbidden = values[on_diagonal] if header.symmetry == "skew-symmetric" else values[on_diagonal].imag
        for at in on_diagonal[forbidden != 0][:1]:
            raise CkError(f"a {header.symmetry} matrix cannot hold {values[at]} at ({i[at] + 1},{j[at] + 1})")
    above, below = i < j, i > j
    if above.any() and below.any():
        side = np.int64(header.rows)
        for position in np.intersect1d(i[above] * side + j[above], j[below] * side + i[below])[:1]:
            row, col = position // side + 1, position % side + 1
            raise CkError(
                f"it is {header.symmetry} but stores both ({row},{col}) and ({col},{row}); "
                "keep one triangle, or write `general` in the banner"
            )


def _assemble(i: NDArray[Any], j: NDArray[Any], values: NDArray[Any], header: Header) -> Any:
    from scipy.sparse import coo_array

    if header.symmetry != "general":
        off = i != j
        values = np.concatenate([values, _mirrored(values[off], header.symmetry)])
        i, j = np.concatenate([i, j[off]]), np.concatenate([j, i[off]])
    return coo_array((values, (i, j)), shape=(header.rows, header.cols)).tocsr()


def _check_integer_range(matrix: Any, i: NDArray[Any], j: NDArray[Any], values: NDArray[Any], header: Header) -> None:
    """Sums and negations of integers wrap around silently; those of floats show where."""
    may_wrap = max(int(values.max()), -int(values.min())) * len(values) >= 2**63 or values.dtype.kind == "u"
    if may_wrap and (abs(_assemble(i, j, values.astype(float), header).data - matrix.data) > 2.0**62).any():
        raise CkError("an integer passes 64 bits once it is mirrored or summed; write `real` in the banner")
