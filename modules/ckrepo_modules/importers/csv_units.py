"""The unit of each time in a CSV file: in its cell, in a column of units, in the heading, or else in --unit."""

import re

from ckrepo import CkError
from ckrepo_modules.importers.contract import ImportOptions
from ckrepo_modules.importers.csv_columns import Roles, is_moment, unit_of
from ckrepo_modules.importers.csv_numbers import MISSING
from ckrepo_modules.importers.csv_sheet import Sheet
from ckrepo_modules.importers.fields import MILLISECONDS, milliseconds_in, plain_name

_WITH_UNIT = re.compile(r"(.*[0-9.,])\s*([^\W\d_]+)")


def without_units_row(sheet: Sheet, roles: Roles) -> Sheet:
    """Profilers put the units in a row below the header. That of the time goes into each of its cells."""
    first = {name: cells[0] for name, cells in sheet.columns.items()}
    unit = first.get(time := roles.metrics.get("time_ms", ""), "").strip("[]() ")
    if unit.casefold() not in MILLISECONDS and not all(cell.casefold() in MISSING for cell in first.values()):
        return sheet
    columns = {name: cells[1:] for name, cells in sheet.columns.items()}
    if unit.casefold() in MILLISECONDS:
        columns[time] = [f"{cell} {unit}" if cell[-1:].isdigit() else cell for cell in columns[time]]
    return Sheet(columns, sheet.lines[1:], {row - 1 for row in sheet.short_rows})


def take_units(sheet: Sheet, roles: Roles, options: ImportOptions) -> dict[str, list[float]]:
    """Metric -> the milliseconds in each row's unit, unless all are 1. The units leave the sheet and the parameters."""
    if (time := roles.metrics.get("time_ms")) is None:
        return {}
    stated = unit_of(plain_name(time))
    if stated and options.unit and milliseconds_in(stated) != milliseconds_in(options.unit):
        raise CkError(f"column {time[:80]!r} states its unit, and it is not --unit={options.unit}")
    timed = {"time_ms": time}
    if (units := _take_unit_column(sheet, roles, time)) is None:
        units = [""] * len(sheet.lines)
    else:  # it also holds for other times that state no unit, such as cpu_time
        for group in (roles.params, roles.metrics):
            others = [name for name in group if (plain := plain_name(name)).endswith("_time") and not is_moment(plain)]
            timed |= {f"{plain_name(name)}_ms": group.pop(name) for name in others}
        roles.metrics.update(timed)
    factors = {name: _factors(sheet, column, units, options) for name, column in timed.items()}
    return {name: by_row for name, by_row in factors.items() if set(by_row) != {1.0}}


def _take_unit_column(sheet: Sheet, roles: Roles, time: str) -> list[str] | None:
    """A column `unit` that holds no unit of time, but perhaps a part of a chip, stays a parameter."""
    for name, column in roles.params.items():
        is_named = re.fullmatch(rf"(time_?|{re.escape(plain_name(time))}_)?units?", plain_name(column))
        if is_named and any(cell.casefold() in MILLISECONDS for cell in sheet.columns[column]):
            return sheet.columns[roles.params.pop(name)]
    return None


def _factors(sheet: Sheet, column: str, units: list[str], options: ImportOptions) -> list[float]:
    cells, stated = sheet.columns[column], unit_of(plain_name(column))
    if (usual := stated or options.unit) and not any(units) and "s" not in "".join(cells).casefold():
        return [milliseconds_in(usual)] * len(cells)
    factors = []
    for row, (cell, unit) in enumerate(zip(cells, units, strict=True)):
        if cell.casefold() in MISSING:
            factors.append(1.0)
            continue
        if (found := _WITH_UNIT.fullmatch(cell)) and found[2].casefold() in MILLISECONDS:
            cells[row], own = found.groups()
        else:
            own = ""
        said = [word for word in (own, unit, stated) if word] or [options.unit or ""]
        place = f"line {sheet.lines[row]}"
        if not said[0]:
            raise CkError(f"{place}: {cell[:40]!r} in column {column[:80]!r} states no unit; give one, as in --unit=ms")
        try:
            factor, *others = set(map(milliseconds_in, said))
        except CkError as error:
            raise CkError(f"{place}: {error}") from None
        if others:
            raise CkError(f"{place} gives {column[:80]!r} two units, {' and '.join(dict.fromkeys(said))}; drop one")
        factors.append(factor)
    return factors
