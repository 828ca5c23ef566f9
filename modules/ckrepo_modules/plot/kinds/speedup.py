"""Bars of how many times better each series is than the first, so that programs of any length share one axis."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ckrepo import CkError
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.kinds.bar import draw_series
from ckrepo_modules.plot.layout import lay_out, plotted_numbers


def draw(axes: Axes, chart: Chart) -> Iterator[dict[str, Any]]:
    layout, series = lay_out(chart)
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
    draw_series(axes, chart, layout.x, ratios, f"speed-up over {series[0].label}")
    return plotted_numbers(replace(chart, y="speedup"), layout.x, ratios)
