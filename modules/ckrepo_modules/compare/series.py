"""The table as series of values along an x column, which is what plots draw and `crossover` judges."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ckrepo import CkError
from ckrepo_modules.common.point import is_failure, more_is_better
from ckrepo_modules.compare.cases import IDENTITY, label_of
from ckrepo_modules.compare.overtaking import Floats
from ckrepo_modules.experiment.table import Table

_HUGE = 1e300


@dataclass
class Series:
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
    """The distinct values: numbers rising, names as they first came."""
    distinct = list(dict.fromkeys(values))
    return sorted(distinct) if is_numeric(distinct) else distinct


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
    statuses = table.column("status")
    return np.array(
        [
            v if s == "ok" and v is not None and abs(v) < _HUGE else math.nan
            for v, s in zip(column, statuses, strict=True)
        ],
        dtype=float,
    )


def split_series(table: Table, xs: Sequence[Any], by: Sequence[str], metric: str) -> list[Series]:
    """Where several rows share a series and an x, the best one stands for them. Rows with no x are left out."""
    values, statuses = results_of(table, metric), table.column("status")
    costs = np.nan_to_num(-values if more_is_better(metric) else values, nan=math.inf).tolist()
    cells: dict[tuple[Any, ...], dict[Any, int]] = defaultdict(dict)
    for row, (key, x) in enumerate(zip(table.keys(by), xs, strict=True)):
        if x is not None and x == x:
            held = cells[key].setdefault(x, row)
            if held != row and (costs[row] < costs[held] or statuses[held] == "skipped"):
                cells[key][x] = row
    series = []
    for key in _sorted_keys(list(cells)):
        named, ordered = dict(zip(by, key, strict=True)), in_order(cells[key])
        rows = list(map(cells[key].__getitem__, ordered))
        unknown = np.full(len(rows), math.nan)
        states = [statuses[row] for row in rows]
        series.append(Series(label_of(named), named, ordered, rows, states, values[rows], unknown, unknown.copy()))
    return series


def _sorted_keys(keys: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    ranks = [{value: rank for rank, value in enumerate(in_order(column))} for column in zip(*keys, strict=True)]
    return sorted(keys, key=lambda key: [rank[value] for rank, value in zip(ranks, key, strict=True)])
