"""Bars of how many times better each series is than the first, so that programs of any length share one axis."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ckrepo import CkError
from ckrepo_modules.compare.lead import Floats
from ckrepo_modules.compare.series import DataSeries, dimensions, in_order
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.kinds.bar import draw_series
from ckrepo_modules.plot.layout import Arrangement, choose_layout, plotted_numbers, series_of


def draw(axes: Axes, chart: Chart) -> Iterator[dict[str, Any]]:
    layout = choose_layout(chart)
    problems = _hidden_problems(chart.table, layout)
    series = series_of(chart, layout, problems)
    if len(series) < 2:
        raise CkError("a speed-up needs two series or more; name the column that tells them apart with --by")
    if (maximizes := chart.maximizes_y()) is None:
        raise CkError(f"it is not known whether more {chart.y} is better; give --maximize or --minimize")
    first = dict(zip(series[0].xs, series[0].values, strict=True))
    ratios = []
    for one in series:
        base = np.array([first.get(x, math.nan) for x in one.xs])
        parts = np.array([one.values, one.low, one.high]) / np.where(base > 0, base, math.nan)
        values, *ends = np.where(parts > 0, parts, math.nan) ** (1 if maximizes else -1)
        ratios.append(replace(one, values=values, low=np.minimum(*ends), high=np.maximum(*ends)))
    chart.captions.append(f"each bar and its error bar are relative to the median of {series[0].label}")
    if problems:
        ratios = list(map(_mean_at_each_x, ratios))
        chart.captions.append(f"each is the geometric mean over {', '.join(problems)}, where both were measured")
    draw_series(axes, chart, layout.x, ratios, f"speed-up over {series[0].label}")
    return plotted_numbers(replace(chart, y="speedup"), layout.x, ratios)


def _hidden_problems(table: Table, layout: Arrangement) -> list[str]:
    """The columns in which the problems behind one bar differ. The best over those would be the smallest problem."""
    x, _, by = layout
    names = [name for name in dimensions(table) if name in table.problem_columns]
    return table.free_of([x, *by], (name for name in names if name != "machine" or "device" not in by)) if by else []


def _mean_at_each_x(one: DataSeries) -> DataSeries:
    """A bar stands for a point that failed, if it has one, so that it gets the mark."""
    places, failed = defaultdict(list), set(one.failed)
    for index, (x, _) in enumerate(one.xs):
        places[x].append(index)
    xs = in_order(places)
    known = [[index for index in places[x] if one.values[index] > 0] for x in xs]
    shown = [min(failed.intersection(places[x]) or own or places[x]) for x, own in zip(xs, known, strict=True)]

    def means(numbers: Floats) -> Floats:
        return np.exp([np.log(numbers[own]).mean() if own else math.nan for own in known])

    rows, statuses = [one.rows[index] for index in shown], [one.statuses[index] for index in shown]
    return DataSeries(one.label, one.key, xs, rows, statuses, means(one.values), means(one.low), means(one.high))
