"""Google Benchmark's CSV, as the rows that its JSON would have."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ckrepo import CkError
from ckrepo_modules.importers.csv_numbers import choose_mark, measurements
from ckrepo_modules.importers.csv_sheet import find_header, read_sheet

HEADER = re.compile(r"^(?=\W{0,3}name\W+iterations\W+real_time\W+cpu_time\W)", re.MULTILINE)
DATE_LINE = re.compile(r'^"?(\d{4}-\d\d-\d\d[T ]\d\d:[-+:\d]*)', re.MULTILINE)  # it opens the banner above the header
_TEXTS = ("name", "time_unit", "label", "error_occurred", "error_message")


def read_tables(text: str) -> Iterator[list[dict[str, Any]]]:
    """The rows of each table. Output that was appended to a file has one for each process."""
    banner, *sections = HEADER.split(text)
    above = banner.count("\n")
    for section in sections:
        table = DATE_LINE.split(section)[0]
        if not (header := find_header(table, lambda name: name == "real_time")):
            raise CkError(f"line {above + 1} is not a header of Google Benchmark's CSV")
        sheet = read_sheet("\n" * above + table, header._replace(line=above + header.line))
        above += section.count("\n")
        numeric = [name for name in sheet.columns if name not in _TEXTS]
        mark = choose_mark(chain.from_iterable(map(sheet.columns.__getitem__, numeric)), (), header.delimiter)
        columns: dict[str, Any] = sheet.columns | {name: measurements(sheet, name, mark) for name in numeric}
        rows = (zip(columns, cells, strict=True) for cells in zip(*columns.values(), strict=True))
        yield [{name: cell for name, cell in row if cell not in (None, "") or name == "time_unit"} for row in rows]
