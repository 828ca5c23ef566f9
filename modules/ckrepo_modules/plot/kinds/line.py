"""Lines with bands of uncertainty, and a mark where one overtakes another for good."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from ckrepo.terminal import format_value
from ckrepo_modules.common.figures import names_across, number_axis, shorten
from ckrepo_modules.compare.crossover import judge_pair
from ckrepo_modules.compare.lead import Floats
from ckrepo_modules.compare.series import DataSeries, is_numeric
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import lay_out, plotted_numbers, positions
from ckrepo_modules.plot.marks import (
    MANY,
    add_legend,
    axis_label,
    colour_of,
    is_wide,
    mark_failures,
    mark_quick,
    marker_of,
    reach_of,
    start_at_zero,
    wants_log,
)

_STYLES = ("-", "--", ":", "-.")
_MOST_MARKERS = 40
_MOST_TICKS = 12
_MOST_RIVALS = 4  # more have too many pairs to mark


def draw(axes: Axes, chart: Chart) -> Iterator[dict[str, Any]]:
    layout, series = lay_out(chart)
    places = positions(series)
    numeric = is_numeric(places)
    values = np.concatenate([one.values for one in series])
    log = wants_log(chart, values)
    handles = []
    for index, one in enumerate(series):
        xs = np.array(one.xs if numeric else [places[x] for x in one.xs], dtype=float)
        handles.append(_draw_series(axes, one, xs, index))
        mark_quick(axes, chart.table, one.rows, xs, one.values)
    if numeric:
        _size_axis(axes, np.array(list(places), dtype=float), log=log, linear=chart.log is False)
    else:
        names_across(axes, list(places))
    if not log and not (values < 0).any():
        start_at_zero(axes, reach_of(chart, values, np.concatenate([one.high for one in series]), "error bar"))
    number_axis(axes, "y", log=log)
    axes.set(xlabel=axis_label(layout.x, chart.table), ylabel=axis_label(chart.y, chart.table))
    if numeric and len(series) <= _MOST_RIVALS and (maximize := chart.maximizes_y()) is not None:
        _mark_crossovers(axes, series, layout.x, maximize)
    add_legend(axes, handles, [one.label for one in series])
    return plotted_numbers(chart, layout.x, series)


def _draw_series(axes: Axes, one: DataSeries, xs: Floats, index: int) -> Any:
    colour, order, many = colour_of(index), np.argsort(xs), len(xs) > MANY
    mark_failures(axes, xs[one.failed].tolist(), colour)
    xs, values = xs[order], one.values[order]
    if np.isfinite(one.low).any():
        axes.fill_between(xs, one.low[order], one.high[order], color=colour, alpha=0.2, linewidth=0, rasterized=many)
    look: dict[str, Any] = {"color": colour, "label": one.label, "rasterized": many}
    if many:  # joined up, so many points are a solid smear that hides the other series
        axes.plot(xs, values, ".", markersize=1.5, markeredgewidth=0, **look)
        return Patch(color=colour)
    # A value between two failures has no line to it, so it always gets a marker.
    gaps = np.pad(np.isnan(values), 1, constant_values=True)
    marked = np.flatnonzero((gaps[:-2] & gaps[2:]) | (len(xs) <= _MOST_MARKERS)).tolist()
    look |= {"marker": marker_of(index) if marked else "", "markevery": marked or None, "markersize": 4}
    return axes.plot(xs, values, linestyle=_STYLES[index // 8 % len(_STYLES)], linewidth=1.4, **look)[0]


def _size_axis(axes: Axes, sizes: Floats, *, log: bool, linear: bool) -> None:
    """Logarithmic if the sizes grow by a factor, or span decades beside a logarithmic y."""
    by_factor = len(sizes) > 3 and sizes[0] > 0 and np.median(sizes) < sizes[-1] / 5
    number_axis(axes, "x", log=not linear and bool(by_factor or (log and is_wide(sizes))))
    if len(sizes) <= _MOST_TICKS and by_factor and not linear:
        axes.set_xticks(sizes)


def _mark_crossovers(axes: Axes, series: list[DataSeries], x: str, maximize: bool) -> None:
    found = [judge_pair(*pair, x, maximize) for pair in combinations(series, 2)]
    for level, (at, row) in enumerate((row["crossover"], row) for row in found if row["crossover"] is not None):
        index = next(index for index, one in enumerate(series) if one.label == row["leader"])
        other = next((name for name in row["variants"] if name != row["leader"]), "")
        axes.axvline(at, color=colour_of(index), linestyle="--", linewidth=0.9)
        on_left = axes.transAxes.inverted().transform(axes.transData.transform((at, 1)))[0] > 0.55
        axes.annotate(
            f"{shorten(row['leader'], 28)} beats {shorten(other, 28)} from {format_value(at)}",
            (at, 0.97 - 0.05 * level),
            xycoords=axes.get_xaxis_transform(),
            xytext=(-4 if on_left else 4, 0),
            textcoords="offset points",
            ha="right" if on_left else "left",
            va="top",
            fontsize=8,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
        )
