"""The table as series of values along an x column, which is what plots draw and `crossover` judges."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ckrepo import CkError
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import is_failure
from ckrepo_modules.compare.lead import Floats
from ckrepo_modules.experiment.labels import IDENTITY, label_of
from ckrepo_modules.experiment.ranking import best_first, first_rows
from ckrepo_modules.experiment.table import Table

_HUGE = 1e300
_NUMBER = re.compile(r"((?<==)-?[0-9]{1,30}\.[0-9]+|[0-9]{1,30})")  # a parameter's value in a label, or a run of digits


@dataclass
class DataSeries:
    """One item for each x that the series has. A value is NaN unless its point is ok; so are unknown bounds."""

    label: str
    key: dict[str, Any]
    xs: list[Any]
    rows: list[int]
    statuses: list[str]
    values: Floats
    low: Floats
    high: Floats

    @property
    def failed(self) -> list[int]:
        return [index for index, status in enumerate(self.statuses) if status != "ok" and is_failure(status)]


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < _HUGE


def is_numeric(values: Iterable[Any]) -> bool:
    distinct = set(values)
    return set(map(type, distinct)) <= {int, float} and all(map(_HUGE.__gt__, map(abs, distinct)))


def in_order(values: Iterable[Any]) -> list[Any]:
    """The distinct values: numbers rising, and so names that differ only in numbers. Others stay as they first came."""
    distinct = list(dict.fromkeys(values))
    if is_numeric(distinct):
        return sorted(distinct)
    patterns: dict[tuple[str, ...], int] = {}

    def key(value: Any) -> tuple[int, list[float]]:
        parts = ["", value, ""] if is_number(value) else _NUMBER.split(str(value))
        return patterns.setdefault(tuple(parts[::2]), len(patterns)), list(map(float, parts[1::2]))

    return sorted(distinct, key=key)


def dimensions(table: Table) -> list[str]:
    """The columns that tell the table's cases apart."""
    found = table.varying(["experiment", "device", *table.case_columns])
    return [*found, *table.free_of(found, ["machine"])] if table.varying(["machine"]) else found


def ranked_axes(table: Table, names: Iterable[str]) -> list[str]:
    """Those of the columns that every row has, the best x axis first: sizes before tunables, then by their values."""
    complete = [name for name in names if name not in IDENTITY and None not in table.column(name)]
    return sorted(complete, key=lambda name: (name in table.tunables, -len(set(table.column(name)))))


def results_of(table: Table, metric: str) -> Floats:
    """A column or expression as numbers: NaN for a point that is not ok, since its time is no result."""
    column = table.column(metric)
    if str in set(map(type, column)):
        text = next(value for value in column if isinstance(value, str))
        raise CkError(f"{metric} holds text such as {text[:40]!r}; choose a metric: {', '.join(table.metrics)}")
    rows = zip(column, table.column("status"), strict=True)
    return np.array([v if s == "ok" and v is not None and abs(v) < _HUGE else math.nan for v, s in rows], dtype=float)


def split_series(
    table: Table, xs: Sequence[Any], by: Sequence[str], metric: str, objective: Callable[[], Objective]
) -> list[DataSeries]:
    """Rows with no x are left out. Only where several share a series and an x is the objective asked for the best."""
    values, statuses, places = (
        results_of(table, metric),
        table.column("status"),
        list(zip(table.keys(by), xs, strict=True)),
    )
    placed = [row for row, x in enumerate(xs) if x is not None and x == x]
    chosen = {places[row]: row for row in placed}
    best = first_rows(places, best_first(table, objective())) if len(chosen) < len(placed) else chosen
    cells: dict[tuple[Any, ...], dict[Any, int]] = defaultdict(dict)
    for key, x in chosen:
        cells[key][x] = best[key, x]
    # The variant that was recorded first stays first, since others are set against it.
    orders = (
        dict.fromkeys(column) if name in IDENTITY else in_order(column)
        for name, column in zip(by, zip(*cells, strict=True), strict=False)
    )
    ranks = [{value: rank for rank, value in enumerate(order)} for order in orders]
    series = []
    for key in sorted(cells, key=lambda key: list(map(dict.get, ranks, key))):
        named, ordered = dict(zip(by, key, strict=True)), in_order(cells[key])
        rows = list(map(cells[key].__getitem__, ordered))
        unknown = np.full(len(rows), math.nan)
        states = [statuses[row] for row in rows]
        series.append(DataSeries(label_of(named), named, ordered, rows, states, values[rows], unknown, unknown.copy()))
    return series
