"""Numbers as spreadsheets write them: with a decimal point or comma, and perhaps grouped thousands."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import filterfalse
from typing import Any, Literal

from ckrepo import CkError
from ckrepo_modules.importers.csv_sheet import Sheet
from ckrepo_modules.importers.fields import typed_column

Mark = Literal["point", "comma"]

MISSING = frozenset({"", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "-nan", "null", "none"})
_SPACES = " '’\u00a0\u202f\u2009"
SWITCHES = {"true": True, "false": False}


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group}{_SPACES}][0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    whole = rf"(?:[0-9]++|{grouped})"
    return re.compile(rf"[-+−]?(?:{whole}(?:{decimal}[0-9]*+)?|{decimal}[0-9]++)(?:[eE][-+]?[0-9]{{1,3}})?")


_NUMBER: dict[Mark, re.Pattern[str]] = {"point": _number_pattern(r"\.", ","), "comma": _number_pattern(",", r"\.")}
_PLAIN: dict[Mark, dict[int, Any]] = {
    "point": str.maketrans("−", "-", "," + _SPACES),
    "comma": str.maketrans("−,", "-.", "." + _SPACES),
}


def choose_mark(measured: Iterable[str], others: Iterable[str], delimiter: str) -> Mark:
    """The mark that the first telling cell has. 1,234 tells nothing, and among parameters 32,4 may be a pair."""
    doubtful: dict[str, str] = {}
    for cells, trusted in ((measured, True), (others, delimiter == ";")):
        for cell in filterfalse(str.isdecimal, cells):
            marks = [mark for mark, number in _NUMBER.items() if number.fullmatch(cell)]
            if len(marks) == 1 and trusted:
                return marks[0]
            if len(marks) == 2 and trusted and (sign := re.search("[.,]", cell)):
                doubtful.setdefault(sign[0], cell)
    usual = "," if delimiter == ";" else "."  # semicolons are what spreadsheets use where the comma is taken
    if unusual := [cell for sign, cell in doubtful.items() if sign != usual]:
        raise CkError(f"{unusual[0]!r} can be read in two ways; give --decimal=point or --decimal=comma")
    return "comma" if "," in doubtful else "point"


def is_numeral(cell: str, mark: Mark) -> bool:
    return bool(_NUMBER[mark].fullmatch(cell)) or cell.casefold().lstrip("-+") in ("inf", "infinity")


def measurements(sheet: Sheet, column: str, mark: Mark) -> list[float | None]:
    """None for an empty cell."""
    cells = sheet.columns[column]
    if mark == "point" and re.fullmatch(r"[-+.0-9eE]*", "".join(cells)):
        with suppress(ValueError):  # the quick way through a column that a program wrote
            return [float(cell) if cell else None for cell in cells]
    values: list[float | None] = []
    for line, cell in zip(sheet.lines, cells, strict=True):
        if is_numeral(cell, mark):
            values.append(float(cell.translate(_PLAIN[mark])))
        elif cell.casefold() in MISSING:
            values.append(None)
        else:
            raise CkError(
                f"line {line}: {cell[:40]!r} in column {column!r} is not a number with a decimal {mark}; "
                "correct it, or leave the cell empty"
            )
    return values


def parameter_values(name: str, cells: Collection[str], mark: Mark) -> dict[str, Any]:
    """The value of each distinct cell of a column."""
    filled = [cell for cell in cells if cell]
    numbers = all(_NUMBER[mark].fullmatch(cell) or cell.casefold() in MISSING for cell in filled) and not _may_be_pairs(
        filled, mark
    )
    texts = {cell: cell.translate(_PLAIN[mark]) if numbers else cell for cell in filled}
    # A column with a gap comes out of pandas as 256.0, and must line up with 256.
    values = typed_column(name, set(texts.values()), whole_as_int=True)
    kept = {cell: cell if isinstance(values[text], str) else values[text] for cell, text in texts.items()}
    return {cell: SWITCHES.get(cell.casefold(), value) for cell, value in kept.items()}


def _may_be_pairs(cells: list[str], mark: Mark) -> bool:
    """128,128 and 256,256 are more likely two sizes than one; 1,024 cannot be."""
    return mark == "point" and all(re.fullmatch(r"[0-9]+(,[1-9][0-9]{2})+", cell) for cell in cells)
