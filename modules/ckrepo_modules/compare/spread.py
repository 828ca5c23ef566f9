"""Error bars: how far the raw samples of a series' points spread."""

import math
from statistics import fmean, stdev
from typing import Any, Literal

from ckrepo_modules.common.expressions import ExpressionError
from ckrepo_modules.common.limits import parse_objective
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import Point
from ckrepo_modules.common.statistics import point_interval
from ckrepo_modules.compare.series import DataSeries, is_number, results_of
from ckrepo_modules.experiment.table import Table

Errors = Literal["interval", "std", "range", "none"]

_MOST_POINTS_READ = 20_000  # beyond this the bars merge into a smear, and reading the samples is most of the wait


def add_spread(table: Table, series: list[DataSeries], metric: str, errors: Errors) -> str:
    """Fill in each series' `low` and `high`, and for "std" make its values means. Returns what they show, in words."""
    if errors == "none":
        return "medians"
    counts, lows, highs = (table.column(name) for name in ("samples", "time_ms_low", "time_ms_high"))
    if max(counts, default=0) < 2 and lows.count(None) == len(lows):
        return ""
    found, unread = set(), []
    for one in series:
        for index, (row, value) in enumerate(zip(one.rows, one.values.tolist(), strict=True)):
            if math.isnan(value):
                continue
            if lows[row] is not None and (metric, errors) == ("time_ms", "interval"):
                one.low[index], one.high[index] = lows[row], highs[row]
                found.add("95% interval")
            elif counts[row] > 1 or lows[row] is not None:
                unread.append((one, index))
    if len(unread) > _MOST_POINTS_READ and errors == "interval":
        unread = []
    rows = [one.rows[index] for one, index in unread]
    for (one, index), (point, samples) in zip(unread, read_samples(table, rows, metric), strict=True):
        if bounds := _bounds(point, samples, metric, errors):
            kind, one.low[index], one.high[index] = bounds
            found.add(kind)
            if errors == "std":
                one.values[index] = fmean(samples)
    if found == {"95% interval", "range"}:
        return "median and 95% interval (the range, under 6 samples)"
    return f"{'mean ±' if errors == 'std' else 'median and'} {found.pop()}" if found else ""


def _bounds(point: Point, samples: list[float], metric: str, errors: Errors) -> tuple[str, float, float] | None:
    if len(samples) < 2:
        given = point.get("intervals", {}).get(metric)
        return ("95% interval", given[0], given[1]) if given and errors == "interval" else None
    if errors == "std":
        return "standard deviation", fmean(samples) - stdev(samples), fmean(samples) + stdev(samples)
    if errors == "interval" and (interval := point_interval(samples, point.get("processes"))):
        return "95% interval", *interval
    return "range", min(samples), max(samples)


def read_samples(table: Table, rows: list[int], metric: str) -> list[tuple[Point, list[float]]]:
    """Each row's point, and its finite raw values of a metric or of an expression of metrics."""
    points = table.points(rows)
    if table.has(metric):
        return [(point, [value for value in _samples(point, metric) if is_number(value)]) for point in points]
    cells = table.take(rows).rows(sorted(parse_objective(metric).names))
    return [(point, _evaluated(point, row, metric)) for point, row in zip(points, cells, strict=True)]


def points_with(table: Table, expression: str) -> list[Point]:
    """All points, each with the expression's value and raw values under its text."""
    if expression == "time_ms":
        return table.points()
    read = zip(
        read_samples(table, list(range(len(table))), expression), results_of(table, expression).tolist(), strict=True
    )
    return [
        point | {"metrics": {} if math.isnan(value) else {expression: value}, "samples": {expression: samples}}
        for (point, samples), value in read
    ]


def _samples(point: Point, metric: str) -> list[float]:
    samples, medians = point["samples"], point["metrics"]
    if metric not in samples and Objective(metric, True).is_speed and {metric, "time_ms"} <= medians.keys():
        return [medians[metric] * medians["time_ms"] / time for time in samples.get("time_ms", ()) if time > 0]
    return samples.get(metric, [])


def _evaluated(point: Point, row: dict[str, Any], expression: str) -> list[float]:
    sampled = {name: values for name in row if (values := _samples(point, name))}
    evaluate = parse_objective(expression)
    try:
        results = [evaluate(row | dict(zip(sampled, one, strict=True))) for one in zip(*sampled.values(), strict=False)]
    except ExpressionError:  # such as 1 / time_ms for a sample of 0
        return []
    return [value for value in results if is_number(value)]
