"""Finds the table in a CSV file: its separator, its header below any title, and its rows."""

import csv
import io
import re
from array import array
from collections.abc import Callable, Iterator, MutableSequence
from itertools import islice
from typing import NamedTuple

from ckrepo import CkError

MAX_LINES = 2_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 50_000_000
_DELIMITERS = "\t;,|"  # a lone column gets the first, which leaves its decimal commas alone
_HEADER_WITHIN = 100
_CHUNK_CELLS = 10_000
_PANDAS_INDEX = "Unnamed: 0"  # in a file that pandas has saved, read and saved again


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    line: int


class Sheet(NamedTuple):
    columns: dict[str, list[str]]  # name -> cells, without the spaces around them
    lines: MutableSequence[int]  # where each row ends in the file
    short_rows: set[int]  # the rows that had fewer cells than the header


def first_lines(text: str) -> list[str]:
    return [line[0] for line in islice(re.finditer(r".*\n?", text[:1_000_000]), _HEADER_WITHIN)]


def find_header(text: str, is_wanted: Callable[[str], bool]) -> Header | None:
    """The widest of the first lines that has a wanted name in it, since a title can mention one too."""
    best, best_width = None, 0
    for number, line in enumerate(first_lines(text), 1):
        for delimiter in _DELIMITERS:
            if line.count(delimiter) >= 10 * MAX_COLUMNS:
                raise CkError(f"line {number} is too wide: a CSV file can have {MAX_COLUMNS:,} columns")
            try:
                cells = next(csv.reader([line.lstrip("#")], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            names = [" ".join(cell.split()) for cell in cells]
            width = sum(map(bool, names))
            if width > best_width and any(map(is_wanted, names)):
                best, best_width = Header(names, delimiter, number), width
    return best


def read_sheet(text: str, header: Header) -> Sheet:
    width, line_count = len(header.names), text.count("\n")
    if line_count > MAX_LINES or width > MAX_COLUMNS or line_count * width > MAX_CELLS:
        raise CkError(f"a CSV file can have {MAX_LINES:,} lines, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells")
    sheet, columns = Sheet({}, array("q"), set()), [list[str]() for _ in header.names]
    rows, last = _rows(text, header, sheet), []
    while chunk := list(islice(rows, 1 + _CHUNK_CELLS // width)):
        last = chunk[-1]
        for column, raw in zip(columns, zip(*chunk, strict=False), strict=False):
            cells = list(map(str.strip, raw))
            column += map(dict[str, str]().setdefault, cells, cells)  # equal cells share their memory
    if any("\n" in cell for cell in last) and text.count('"') % 2:
        raise CkError(f"a quote is left open after line {sheet.lines[-2] if len(sheet.lines) > 1 else header.line}")
    return sheet._replace(columns=_name_columns(header.names, columns) if last else {})


def _rows(text: str, header: Header, sheet: Sheet) -> Iterator[list[str]]:
    """The rows that hold something, none shorter than the header. Their lines are noted in `sheet`."""
    width, first_name = len(header.names), header.names[0]
    stream = io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8")  # StringIO takes 4 bytes a letter
    reader = csv.reader(islice(stream, header.line, None), delimiter=header.delimiter, skipinitialspace=True)
    try:
        for row in reader:
            first = row[0].strip() if row else ""
            if not (first or "".join(row).strip()) or (row[0][:1] == "#" and (len(row) != width or not any(row[1:]))):
                continue
            if first == first_name and [cell.strip() for cell in row] == header.names:
                continue  # files that were joined end to end
            if len(row) < width:
                sheet.short_rows.add(len(sheet.lines))
                row += [""] * (width - len(row))
            elif len(row) > width and "".join(row[width:]).strip():
                raise CkError(
                    f"line {header.line + reader.line_num} has {len(row)} cells, but the header has {width}; "
                    f"put quotes around a value that holds {header.delimiter!r}"
                )
            sheet.lines.append(header.line + reader.line_num)
            yield row
    except csv.Error as error:
        raise CkError(f"line {header.line + reader.line_num}: {error}; is a quote left open?") from error


def _name_columns(names: list[str], unnamed: list[list[str]]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for position, (name, cells) in enumerate(zip(names, unnamed, strict=True)):
        if name in columns:
            raise CkError(f"two columns are called {name[:80]!r}; rename one")
        if (name == _PANDAS_INDEX or (position == 0 and not name)) and "".join(cells).isdigit():
            continue  # pandas and R number their rows there
        if name:
            columns[name] = cells
        elif any(cells):
            raise CkError(f"column {position + 1} has values but no name; give it one")
    return columns
