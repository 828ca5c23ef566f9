"""CSV: one point for each row."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain, repeat
from typing import Any, cast

from ckrepo import CkError
from ckrepo_modules.common.point import UNNAMED_VARIANT, Point, Provenance
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.csv_columns import Roles, assign_roles, find_counters, is_measurement, is_tunable
from ckrepo_modules.importers.csv_names import DATE, new_name, rename_columns
from ckrepo_modules.importers.csv_numbers import MISSING, SWITCHES, Mark, choose_mark, measurements, parameter_values
from ckrepo_modules.importers.csv_outcomes import read_outcomes
from ckrepo_modules.importers.csv_sheet import Sheet, find_header, first_lines, read_sheet
from ckrepo_modules.importers.csv_summaries import without_summary_rows
from ckrepo_modules.importers.csv_units import take_units, without_units_row
from ckrepo_modules.importers.dates import read_dates
from ckrepo_modules.importers.document import Document

_DEVICE_FACTS = {"device": "name", "device_type": "type", "driver": "driver"}
_SOURCE_FACTS = (*_DEVICE_FACTS, "machine", "run_id", "cold_cache", "quick", "source_hash")
_FORMULA_GUARDS = ("'=", "'+", "'-", "'@")


def recognises(document: Document) -> bool:
    if document.looks_like_json:
        return False
    return _has_separators(document) or bool(find_header(document.text, lambda n: is_measurement(n, ImportOptions())))


def _has_separators(document: Document) -> bool:
    lines = [line for line in first_lines(document.text) if line.strip()][-2:]
    return len(lines) == 2 and any(0 < lines[0].count(sign) == lines[1].count(sign) for sign in ",;\t")


def read(document: Document, options: ImportOptions) -> Iterator[Point]:
    header = find_header(document.text, lambda name: is_measurement(new_name(name, document), options))
    if header is None:
        wanted = ", ".join(filter(None, (options.time, *(options.metrics or ())))) or "time_ms"
        raise CkError(
            f"no column is called {wanted}; name the time with --time=COLUMN --unit=ms, "
            "or other measurements with --metrics=A,B"
        )
    sheet = read_sheet(document.text, header)
    if not sheet.lines:
        return
    sheet, more_metrics = rename_columns(sheet, options, document)
    outcomes = [name for name in sheet.columns if document.roles.get(name) == "status"]
    others = {name: cells for name, cells in sheet.columns.items() if name not in (DATE, *outcomes)}
    roles = assign_roles(others, options, more_metrics)
    roles.outcomes.extend(outcomes)
    sheet = without_summary_rows(without_units_row(sheet, roles), roles, document)
    if "variant" in roles.facts and not options.variant:
        _require_variants(sheet, roles.facts["variant"])
    if roles.exported:
        _remove_formula_guards(sheet)
    factors = take_units(sheet, roles, options)
    mark = options.decimal or choose_mark(
        chain.from_iterable(sheet.columns[column] for column in roles.metrics.values()),
        chain.from_iterable(dict.fromkeys(sheet.columns[column]) for column in roles.params.values()),
        header.delimiter,
    )
    metrics = {name: measurements(sheet, column, mark) for name, column in roles.metrics.items()}
    for name, by_row in factors.items():
        metrics[name] = [time and time * factor for time, factor in zip(metrics[name], by_row, strict=True)]
    params = {name: _parameters(sheet.columns[column], mark, column) for name, column in roles.params.items()}
    if not roles.exported or options.counters:
        document.counters = find_counters(params, options)
    params = {name: values for name, values in params.items() if name not in document.counters}
    for name, values in params.items():
        if _looks_measured(values):
            heading = roles.params[name]
            document.warn(f"{heading!r} is taken as a parameter; if it was measured, import with --metrics={heading!r}")
    tuning = fields.tuning_provenance(list(filter(is_tunable, params)))
    if DATE in sheet.columns:
        sheet.columns[DATE] = _timestamps(sheet, DATE, options.dates, document)
        sheet.columns["`day`"] = [stamp[:10] for stamp in sheet.columns[DATE]]
        roles.facts["day"] = "`day`"
    if column := roles.facts.get("timestamp"):
        sheet.columns[column] = _timestamps(sheet, column, None if DATE in sheet.columns else options.dates, document)
    if DATE in sheet.columns and not (column and any(sheet.columns[column])):
        roles.facts["timestamp"] = DATE
    yield from _points(sheet, roles, params, metrics, tuning)


def _points(
    sheet: Sheet, roles: Roles, params: dict[str, list[Any]], metrics: dict[str, list[Any]], tuning: Provenance
) -> Iterator[Point]:
    count = len(sheet.lines)

    def fact(name: str) -> Iterable[str]:
        return sheet.columns[roles.facts[name]] if name in roles.facts else repeat("", count)

    sources = (fact("day"), *map(fact, _SOURCE_FACTS), *map(sheet.columns.__getitem__, roles.labels))
    provenances = map(cache(partial(_provenance, tuning, [*_SOURCE_FACTS, *roles.labels])), *sources)
    others = {name: sheet.columns[name] for name in roles.outcomes}
    statuses, messages = read_outcomes(sheet, roles.facts.get("status"), list(fact("message")), others)
    facts = zip(messages, *map(fact, ("variant", "program", "dataset", "samples", "timestamp", "status")), strict=True)
    rows = zip(_rows(params, count), _rows(metrics, count), statuses, provenances, facts, strict=True)
    for index, (values, measured, status, provenance, said) in enumerate(rows):
        message, variant, program, dataset, sample_count, timestamp, status_cell = said
        variant = variant or UNNAMED_VARIANT
        if status == "ok" and measured:
            point = _measured(variant, values, measured, sample_count, provenance)
        elif status != "ok":
            point = fields.unmeasured(variant, values, status, message, provenance)
        elif index in sheet.short_rows or status_cell:
            raise CkError(f"line {sheet.lines[index]} has no measurement, and no status that says why")
        else:
            point = fields.unmeasured(variant, values, "skipped", "the row has no measurement", provenance)
        if program:
            point["program"] = program
        if dataset:
            point["dataset"] = dataset
        if timestamp:
            point["timestamp"] = timestamp
        yield point


def _provenance(tuning: Provenance, names: list[str], day: str, *cells: str) -> Provenance:
    """`names` are those of the cells: the facts of the source, and any labels."""
    said = {name: cell for name, cell in zip(names, cells, strict=True) if cell}
    labels = {name: SWITCHES.get(cell.casefold(), cell) for name, cell in said.items() if name not in _SOURCE_FACTS}
    facts: dict[str, Any] = {
        "device": {key: said[name] for name, key in _DEVICE_FACTS.items() if name in said},
        "details": {key: value for key, value in (("day", day), ("labels", labels)) if value},
        "host": "machine" in said and {"machine": said["machine"]},
        **{name: said.get(name) for name in ("run_id", "source_hash")},
        **{name: said.get(name, "").casefold() == "true" for name in ("cold_cache", "quick")},
    }
    return cast(Provenance, {**tuning, **{key: value for key, value in facts.items() if value}})


def _measured(
    variant: str, params: dict[str, Any], metrics: dict[str, float], sample_count: str, provenance: Provenance
) -> Point:
    low, high = metrics.pop("time_ms_low", None), metrics.pop("time_ms_high", None)
    point = fields.measured(variant, params, [], metrics, provenance)
    if low is not None and high is not None:  # then the time is a summary, not a sample
        point["intervals"] = {"time_ms": [low, high]}
    elif sample_count in ("", "1"):
        point["samples"] = {name: [value] for name, value in metrics.items()}
    return point


def _rows(columns: dict[str, list[Any]], count: int) -> Iterator[dict[str, Any]]:
    """A dict for each row, without its empty cells."""
    rows = zip(*columns.values(), strict=True) if columns else repeat((), count)
    if any(None in column for column in columns.values()):
        return ({key: value for key, value in zip(columns, row, strict=True) if value is not None} for row in rows)
    return map(dict, map(zip, repeat(list(columns)), rows))


def _timestamps(sheet: Sheet, column: str, pattern: str | None, document: Document) -> list[str]:
    cells = sheet.columns[column]
    stamps = read_dates((cell for cell in dict.fromkeys(cells) if cell.casefold() not in MISSING), pattern)
    if unread := next((cell for cell, stamp in stamps.items() if not stamp), None):
        problem = f"line {sheet.lines[cells.index(unread)]}: {unread[:40]!r} is not a date"
        if column == DATE:  # the days decide which rows count
            raise CkError(f"{problem}; give its form, as in --dates=%d/%m/%Y, or leave the column out with --ignore")
        document.warn(f"{problem}, so such rows get the time of the import")
    return [stamps.get(cell) or "" for cell in cells]


def _parameters(cells: list[str], mark: Mark, column: str) -> list[Any]:
    return list(map(parameter_values(column, dict.fromkeys(cells), mark).get, cells))


def _looks_measured(values: list[Any]) -> bool:
    distinct = set(values) - {None}
    return len(distinct) > max(5, 0.9 * len(values)) and 2 * list(map(type, distinct)).count(float) > len(distinct)


def _require_variants(sheet: Sheet, column: str) -> None:
    """Merged cells are saved as empty ones, and their rows would all count as samples of one unnamed variant."""
    cells = sheet.columns[column]
    if "" in cells and len(set(cells)) > 2:
        raise CkError(f"line {sheet.lines[cells.index('')]} names no variant, though others do; fill in its cell")


def _remove_formula_guards(sheet: Sheet) -> None:
    """`export` puts an apostrophe before text that a spreadsheet would compute."""
    for cells in sheet.columns.values():
        cells[:] = [cell[1:] if cell.startswith(_FORMULA_GUARDS) else cell for cell in cells]


IMPORTER = Importer(recognises, read)
