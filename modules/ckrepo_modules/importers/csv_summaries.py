"""Finds the rows of a sheet that only sum up others, such as `Total` or `Average`. They are no points."""

import math
import re
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from statistics import fmean, geometric_mean, median

from ckrepo_modules.importers import fields
from ckrepo_modules.importers.csv_columns import Roles
from ckrepo_modules.importers.csv_sheet import Sheet
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.fields import plain_name

_SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    **dict.fromkeys(("total", "totals", "grand_total", "subtotal", "sum"), math.fsum),
    **dict.fromkeys(("average", "avg", "mean"), fmean),
    "geomean": geometric_mean,
    "median": median,
}
_NUMBER = re.compile(r"([\d.,]*?)(?:[.,](\d+))?(?: ?[a-zµ]*s)?")
_MOST_NAMED = 1000  # rows with one such name; more are a benchmark's repetitions


def without_summary_rows(sheet: Sheet, roles: Roles, document: Document) -> Sheet:
    measured = {*roles.metrics.values(), *roles.outcomes}
    labels = [cells for name, cells in sheet.columns.items() if name not in measured]
    values = sheet.columns[roles.metrics.get("time_ms") or next(iter(roles.metrics.values()))]
    found = {row: labels[0][row] for row in _last_by_form(labels)} if labels else {}
    for cells in labels:
        found |= {row: cells[row] for row in _by_value(cells, values)}
    if not found:
        return sheet
    for row in sorted(found):
        document.warn(f"line {sheet.lines[row]}, {found[row]!r}, is a summary of the other rows and is left out")
    kept = [row for row in range(len(sheet.lines)) if row not in found]
    return Sheet(
        {name: [cells[row] for row in kept] for name, cells in sheet.columns.items()},
        array("q", (sheet.lines[row] for row in kept)),
        {place for place, row in enumerate(kept) if row in sheet.short_rows},
    )


def _last_by_form(labels: list[list[str]]) -> range:
    """Last rows such as `Total,,,12.5`. A benchmark called sum has its parameters filled in."""
    count = end = len(labels[0])
    while end > 1 and plain_name(labels[0][end - 1]) in _SUMMARIES:
        end -= 1
    among_numbers = end < count and not any(isinstance(fields.typed(cell), str) for cell in labels[0][:end])
    while end < count and not (
        among_numbers or "total" in labels[0][end].casefold() or any(c[end - 1] and not c[end] for c in labels[1:])
    ):
        end += 1
    return range(end, count)


def _by_value(labels: list[str], values: list[str]) -> Iterator[int]:
    """Rows anywhere whose value is what their name says: of the block of rows above, or of all of those."""
    words = {cell: word for cell in set(labels) if cell[:1].isalpha() and (word := plain_name(cell)) in _SUMMARIES}
    if not words or sum(map(labels.count, words)) > _MOST_NAMED:
        return
    above, start, is_closed = list[float](), 0, False
    for row, (label, cell) in enumerate(zip(labels, values, strict=True)):
        if not (number := _number(cell)):
            continue
        if label in words and any(_gives(_SUMMARIES[words[label]], rows, *number) for rows in (above[start:], above)):
            is_closed = True
            yield row
        else:
            start, is_closed = len(above) if is_closed else start, False
            above.append(number[0])


def _number(cell: str) -> tuple[float, float] | None:
    """Its value, and how far rounding may have moved that. The last mark counts as the decimal one."""
    if not (found := _NUMBER.fullmatch(cell[:40])) or not any(map(str.isdigit, cell)):
        return None
    whole, decimals = re.sub("[.,]", "", found[1]), found[2] or ""
    return float(f"0{whole}.{decimals}"), 0.501 * 10.0 ** -len(decimals) if decimals else 0.0


def _gives(summary: Callable[[list[float]], float], rows: list[float], value: float, rounding: float) -> bool:
    """Among equal rows, a benchmark called mean could fit by chance, and so it could with very few digits."""
    with suppress(ValueError):
        return len(set(rows)) > 1 and abs(summary(rows) - value) <= max(min(rounding, 0.005 * value), 1e-9 * value)
    return False
