"""Grouped bars with error bars. Long names run down the side, where they can be read."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from ckrepo.terminal import format_value
from ckrepo_modules.common.figures import COLOURS, name_ticks, names_down, number_axis
from ckrepo_modules.compare.lead import Floats
from ckrepo_modules.compare.series import DataSeries, is_numeric
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import lay_out, plotted_numbers, positions
from ckrepo_modules.plot.marks import add_legend, axis_label, colour_of, mark_failures, mark_quick, reach_of, wants_log

_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\")
_LETTERS_ACROSS = 100
_MOST_PATCHES = 40  # in a series; each takes a millisecond, so more are drawn as one shape
_MOST_BARS = 1200  # more are narrower than a pixel, and hide each other, so only their tips are drawn


def draw(axes: Axes, chart: Chart) -> Iterator[dict[str, Any]]:
    layout, series = lay_out(chart)
    draw_series(axes, chart, layout.x, series, axis_label(chart.y, chart.table))
    return plotted_numbers(chart, layout.x, series)


def draw_series(axes: Axes, chart: Chart, column: str, series: list[DataSeries], label: str) -> None:
    places = positions(series)
    names = list(places)
    fit = _LETTERS_ACROSS // (2 + max(len(format_value(name)) for name in names))
    down = len(names) > fit and not is_numeric(names)
    values = np.concatenate([one.values for one in series])
    log = wants_log(chart, values)
    base = 10.0 ** np.floor(np.log10(values[values > 0].min() / 1.5)) if log else 0.0
    width, handles = 0.8 / len(series), []
    for index, one in enumerate(series):
        centres = np.array([places[x] for x in one.xs]) + (index - (len(series) - 1) / 2) * width
        hatch = _HATCHES[index // len(COLOURS) % len(_HATCHES)]
        look = {"facecolor": colour_of(index), "hatch": hatch, "edgecolor": "white", "linewidth": 0}
        tips = (one.values, centres) if down else (centres, one.values)
        mark_quick(axes, chart.table, one.rows, *tips)
        if len(values) > _MOST_BARS:
            axes.plot(*tips, ".", color=colour_of(index), markersize=2, markeredgewidth=0, rasterized=True)
        else:
            _draw_bars(axes, one, centres, width, look, down=down, caps=len(values) <= 100)
        mark_failures(axes, centres[one.failed].tolist(), colour_of(index), down=down)
        handles.append(Patch(**look))  # type: ignore[arg-type]
    across, along = ("x", "y") if down else ("y", "x")
    if log:
        axes.set(**{f"{across}scale": "log"})
    if log or not (values < 0).any():
        (axes.set_xlim if down else axes.set_ylim)(
            base, None if log else reach_of(chart, values, np.concatenate([one.high for one in series]), "error bar")
        )
    number_axis(axes, across, log=log)
    if down:
        names_down(axes, names, lines_each=max(1, len(series) * 0.55))
    else:
        name_ticks(axes.xaxis, names, max(fit, 1))
        margin = 0.6 + max(0, 3 - len(names)) / 2
        axes.set_xlim(-margin, len(names) - 1 + margin)
    axes.set(**{f"{across}label": label, f"{along}label": axis_label(column, chart.table)})
    add_legend(axes, handles, [one.label for one in series])


def _draw_bars(
    axes: Axes, one: DataSeries, centres: Floats, width: float, look: dict[str, Any], *, down: bool, caps: bool
) -> None:
    known, bounded = np.isfinite(one.values), np.isfinite(one.low)
    if known.sum() > _MOST_PATCHES:
        sides = centres[known, None] + np.array([-0.5, -0.5, 0.5, 0.5]) * width
        ends = one.values[known, None] * np.array([0, 1, 1, 0])
        corners: Any = np.dstack((ends, sides) if down else (sides, ends))
        axes.add_collection(PolyCollection(corners, label=one.label, **look))
        axes.autoscale_view()
    elif known.any():
        (axes.barh if down else axes.bar)(centres[known], one.values[known], width, label=one.label, **look)
    if bounded.any():
        at, values = centres[bounded], one.values[bounded]
        reach = np.maximum([values - one.low[bounded], one.high[bounded] - values], 0)
        style: dict[str, Any] = {
            "ecolor": "#222222",
            "elinewidth": 0.8 if caps else 0.3,
            "xerr" if down else "yerr": reach,
        }
        axes.errorbar(*((values, at) if down else (at, values)), fmt="none", capsize=2 * caps, **style)
