"""Gives a sheet's columns ck-lite's names: as --rename says, and where a heading is a usual word for one of them."""

import re

from ckrepo import CkError
from ckrepo_modules.importers.contract import ImportOptions
from ckrepo_modules.importers.csv_columns import is_exported, is_measurement
from ckrepo_modules.importers.csv_numbers import MISSING
from ckrepo_modules.importers.csv_outcomes import outcomes_in
from ckrepo_modules.importers.csv_sheet import Sheet
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.fields import MILLISECONDS, match_name, plain_name
from ckrepo_modules.importers.privacy import hidden_names

DATE = "`date`"  # a column that no parameter is made of
# Of several in one sheet, the first counts: beside an implementation, a kernel is the problem.
_USUAL = {
    "variant": ("implementation", "impl", "algorithm", "algo", "method", "kernel"),
    "device": ("gpu", "cpu", "machine", "host", "hostname"),
}
_SWITCHES = {"yes", "no", "y", "n", "true", "false", "on", "off"}
_SPEEDUP = re.compile(r"(?:^|(?<=_))speed_?up(?=_|$)")
_STATISTICS = {"mean", "avg", "average", "median", "std", "stdev", "stddev", "stderr", "variance"}
_PERCENTILE = re.compile(r"p(50|90|95|99|999)")
_QUANTITY = re.compile(
    r"(peak_|max_|used_)?(memory|mem|rss|vram)(_used|_usage|_peak)?_(bytes|[kmg]i?b)|(peak|max)_?(memory|mem|rss)"
    r"|(energy|power|temp|temperature)_(j|mj|uj|joules|w|watts|c)|energy|joules|watts|cycles|instructions|cache_misses"
    r"|latency|(max|abs|max_abs|rel|l2)_err(or)?"
)
# A unit alone does not tell what was measured from what was set, such as `timeout_s` or `cache_mb`.
_PHASE = re.compile(
    r"(total|wall|real|cpu|gpu|user|sys|system|host|device|kernel|compute|exec|compile|build|setup|init|load|copy"
    r"|transfer|h2d|d2h|latency|elapsed|overhead)(_time)?_(?P<unit>\w+)"
)
_RATE = re.compile(
    r"[kmgt]flops?(/s)?|[kmgt]i?b/s|throughput(_.+)?|(\w+_)?(bandwidth|bw)_[kmgt]i?b(p?s)?|.+(/|_per_)s(ec(ond)?)?"
)
_BANDWIDTH = re.compile(r"((achieved|effective|measured|mem|memory|read|write)_)?(bandwidth|bw)")
_DATES = ("date", "datetime", "date_time", "date/time", "run_date")


def new_name(column: str, document: Document) -> str:
    """A column's name after --rename."""
    return document.renames.get(match_name(column, document.renames) or "", column)


def rename_columns(sheet: Sheet, options: ImportOptions, document: Document) -> tuple[Sheet, list[str]]:
    """The sheet, and those of its columns that turned out to be metrics."""
    names = {column: column for column in sheet.columns}
    chosen = set()
    for old in list(document.renames):
        if column := match_name(old, names):  # else it may be a variant's name
            names[column] = document.renames.pop(old)
            chosen.add(column)
    metrics = []
    if not is_exported(list(names)):
        flagged = [options.time or "", *(options.metrics or ()), *(options.ignore or ())]
        flagged = list(map(plain_name, [*flagged, *(options.tunables or ()), *(options.counters or ())]))
        free = {plain_name(c): c for c in names if c not in chosen and plain_name(c) not in flagged}
        taken = {plain_name(name) for name in names.values() if plain_name(name) not in flagged}
        for role, words in _USUAL.items():
            columns = (free[name] for word in words for name in (word, f"{word}_name") if name in free)
            column = next((column for column in columns if _holds_names(sheet.columns[column])), None)
            if column and role not in taken and not getattr(options, role):
                names[column] = document.roles[column] = role
        if date := next(filter(None, map(free.get, _DATES)), None):
            names[date], document.roles[date] = DATE, "date"
        for plain, column in free.items():
            if _SPEEDUP.search(plain):
                names[column], document.roles[column] = _SPEEDUP.sub("speedup", plain), "metric"
                metrics.append(names[column])
                cells = sheet.columns[column]
                cells[:] = [cell.rstrip("xX× ") if re.search(r"\d", cell) and cell[0] != "#" else "" for cell in cells]
            elif outcomes_in(column, sheet.columns[column]) is not None:
                document.roles[column] = "status"
        for column in _measured({plain: c for plain, c in free.items() if not is_measurement(c, options)}, sheet):
            if column not in document.roles:
                document.roles[column] = "metric"
                metrics.append(column)
    for column, cells in sheet.columns.items():
        if column not in chosen and (hidden := hidden_names(column, cells, document)):
            cells[:] = map(hidden.get, cells, cells)
    if options.dates and not {DATE, "timestamp"} & set(map(str.casefold, names.values())):
        raise CkError("--dates is for a column called date, which it does not have")
    renamed = {new: sheet.columns[old] for old, new in names.items()}
    if twice := [new for new in renamed if len(renamed) < len(names) and list(names.values()).count(new) > 1]:
        raise CkError(f"two columns would be called {twice[0]!r}; give one another name with --rename")
    return sheet._replace(columns=renamed), metrics


def _measured(columns: dict[str, str], sheet: Sheet) -> list[str]:
    """Rates, statistics and the like. As parameters they would make each row a case that no other file has."""
    words = {plain: set(plain.split("_")) - {"time", "dev", *MILLISECONDS} for plain in columns}
    has_statistics = any(own and own <= _STATISTICS for own in words.values())
    statistics = _STATISTICS | {"min", "max"} if has_statistics else _STATISTICS
    return [
        column
        for plain, column in columns.items()
        if (
            _is_quantity(plain)
            or _is_bandwidth(plain, sheet.columns[column])
            or (words[plain] and words[plain] <= statistics)
        )
        and all(
            cell.casefold() in MISSING or re.fullmatch(r"[-+\d.,eE ]+", cell) for cell in set(sheet.columns[column])
        )
    ]


def _is_quantity(plain: str) -> bool:
    name = "_".join(word for word in plain.split("_") if word not in _STATISTICS and not _PERCENTILE.fullmatch(word))
    if name != plain and (not name or name in MILLISECONDS):
        return True
    phase = _PHASE.fullmatch(name)
    return bool(_RATE.fullmatch(plain) or _QUANTITY.fullmatch(name) or (phase and phase["unit"] in MILLISECONDS))


def _is_bandwidth(plain: str, cells: list[str]) -> bool:
    """With no unit and in whole numbers, it may be that of a banded matrix."""
    return bool(_BANDWIDTH.fullmatch(plain)) and any(re.search(r"[.,]0*[1-9]", cell) for cell in cells)


def _holds_names(cells: list[str]) -> bool:
    """A kernel can be a size, and a GPU a count or a switch."""
    words = {cell.casefold() for cell in set(cells)} - _SWITCHES
    return any(re.search(r"[^\W\d_]", word) and not re.fullmatch(r"\d+(x\d+)+|n/?a", word) for word in words)
