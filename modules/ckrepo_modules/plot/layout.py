"""Chooses a kind, an x axis and series from what varies in the table, where the user has not."""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import ne
from typing import Any, NamedTuple

from ckrepo import CkError
from ckrepo.terminal import count_of
from ckrepo_modules.compare.series import DataSeries, dimensions, in_order, is_numeric, ranked_axes, split_series
from ckrepo_modules.compare.spread import add_spread
from ckrepo_modules.experiment.host_baselines import without_baselines
from ckrepo_modules.experiment.labels import IDENTITY, row_labels
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.searches import front_metrics, has_rule, is_one_workload

LEGIBLE_SERIES = 24
_MOST_SERIES = 200
_MOST_BAR_GROUPS = 12  # along a numeric axis; more make a line
_MOST_CASES_NAMED = 120


class Arrangement(NamedTuple):
    x: str  # the axis' name
    xs: list[Any]  # for each row
    by: list[str]


def choose_kind(chart: Chart) -> str:
    if not chart.x and not chart.by and is_search(chart.table):
        table = without_baselines(chart.table)
        if front_metrics(table) and not table.varying(table.problem_columns):
            return "pareto"
        return "winners" if has_rule(table) and is_one_workload(table) else "progress"
    xs = set(choose_layout(chart).xs) - {None}
    return "line" if len(xs) > _MOST_BAR_GROUPS and is_numeric(xs) else "bar"


def is_search(table: Table) -> bool:
    """Whether it is a tuner's work, with too many combinations for an axis and a legend."""
    varying = dimensions(table)
    tuned = [name for name in varying if name in table.tunables]
    if tuned and any(provenance.get("action") == "autotune" for provenance in table.provenances):
        return True
    sizes = [name for name in varying if name not in tuned and name not in IDENTITY]
    return len(tuned) > 2 and not sizes and len(table) > (_MOST_CASES_NAMED if len(tuned) == 3 else LEGIBLE_SERIES)


def choose_layout(chart: Chart) -> Arrangement:
    table, varying = chart.table, dimensions(chart.table)
    free = [name for name in varying if name not in (chart.by or ())]
    x = chart.x or ("dataset" if "dataset" in free and None not in table.column("dataset") else None)
    x = x or next(iter([*ranked_axes(table, free), *(name for name in IDENTITY if name in free)]), "variant")
    if chart.by is not None:
        return Arrangement(x, table.column(x), chart.by)
    who = contenders(table, [name for name in varying if name != x])
    others = [name for name in varying if name not in (x, *IDENTITY)]
    by = [*who, *(others and table.free_of([x, *who], others))]
    series, groups = len(set(table.keys(by))), len(set(table.column(x)))
    sparse = len(table) * 2 <= series * groups and len(table) < 2 * max(series, groups)
    if not chart.x and len(table) <= _MOST_CASES_NAMED and (sparse or series > LEGIBLE_SERIES):
        return Arrangement("case", case_labels(table), [])
    while len(by) > 1 and series > LEGIBLE_SERIES:
        by.pop()
        series = len(set(table.keys(by)))
    if series > (LEGIBLE_SERIES if by != who else _MOST_SERIES):
        by = []
    return Arrangement(x, table.column(x), by)


def contenders(table: Table, varying: list[str]) -> list[str]:
    """The fewest columns that say what was timed: a variant's name often tells its program and experiment too."""
    who = [name for name in IDENTITY if name in varying]
    return [name for index, name in enumerate(who) if not index or table.free_of(who[:index], [name])]


def case_labels(table: Table) -> list[str]:
    varying = dimensions(table)
    names = contenders(table, varying) + [name for name in varying if name not in IDENTITY]
    return row_labels(table, names or ["variant"])


def lay_out(chart: Chart) -> tuple[Arrangement, list[DataSeries]]:
    layout = choose_layout(chart)
    return layout, series_of(chart, layout)


def series_of(chart: Chart, layout: Arrangement, apart: Sequence[str] = ()) -> list[DataSeries]:
    """The series with their error bars, and captions that say what they show.

    Points that differ in the columns `apart` do not compete: a series' x is then a pair of the x and their values.
    """
    if chart.by and (count := len(set(chart.table.keys(chart.by)))) > _MOST_SERIES:
        raise CkError(f"--by makes {count:,} series, and at most {_MOST_SERIES} can be drawn; narrow it with --where")
    pairs = zip(layout.xs, chart.table.keys(apart), strict=True) if apart else ()
    xs = [(x, key) if x is not None and x == x else None for x, key in pairs] or layout.xs
    series = split_series(chart.table, xs, layout.by, chart.y, chart.objective)
    if not series:
        raise CkError(f"no point has a value of {layout.x}; choose another axis with --x")
    if meaning := add_spread(chart.table, series, chart.y, chart.errors):
        chart.captions.append(meaning)
    caption_omissions(chart, layout._replace(by=[*layout.by, *apart]), series)
    return [one for one in series if set(one.statuses) != {"skipped"}] or series


def caption_omissions(chart: Chart, layout: Arrangement, series: list[DataSeries]) -> None:
    unplaced = layout.xs.count(None) + sum(map(ne, layout.xs, layout.xs))
    if unplaced:
        chart.captions.append(f"{count_of(unplaced, 'point')} with no {layout.x} left out")
    if sum(len(one.rows) for one in series) + unplaced < len(chart.table):
        by = f" by {chart.ranking.objective}" if chart.ranking.objective not in (None, chart.y) else ""
        hidden = chart.table.free_of([layout.x, *layout.by], dimensions(chart.table))
        chart.captions.append(f"each value is the best{by} over {', '.join(hidden) or 'its runs'}")


def positions(series: list[DataSeries]) -> dict[Any, int]:
    """Each x's place on an axis of names."""
    return {x: place for place, x in enumerate(in_order(chain.from_iterable(one.xs for one in series)))}


def plotted_numbers(chart: Chart, x: str, series: list[DataSeries]) -> Iterator[dict[str, Any]]:
    cells = chart.table.rows(["status", "quick", "point"])
    for one in series:
        numbers = zip(one.values.tolist(), one.low.tolist(), one.high.tolist(), strict=True)
        for place, row, three in zip(one.xs, one.rows, numbers, strict=True):
            value, low, high = (number if number == number else None for number in three)
            yield {x: place, **one.key, chart.y: value, "low": low, "high": high, **cells[row]}
