"""A metric over two parameters. Each cell shows the best of the points that share it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import Rectangle

from ckrepo import CkError
from ckrepo.terminal import format_value
from ckrepo_modules.common.figures import (
    GREY,
    VERMILION,
    name_ticks,
    names_across,
    names_down,
    number_ticks,
    picture_of,
)
from ckrepo_modules.compare.importance import rank_tunables
from ckrepo_modules.compare.series import dimensions, ranked_axes, split_series
from ckrepo_modules.experiment.labels import IDENTITY
from ckrepo_modules.experiment.objectives import objective_name
from ckrepo_modules.experiment.ranking import best_first
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import Arrangement, caption_omissions, contenders, plotted_numbers, positions
from ckrepo_modules.plot.marks import axis_label, mark_quick, wants_log

_MOST_CELLS = 4_000_000
_MOST_NUMBERED = 20  # columns or rows with their values written in


def draw(axes: Axes, chart: Chart) -> Iterator[dict[str, Any]]:
    table = chart.table
    if chart.y in (*IDENTITY, *table.case_columns, *table.tunables) and not chart.by:  # --x=BM --y=BN
        chart = replace(chart, by=[chart.y], y=objective_name(table, chart.ranking))
    layout = _choose_axes(chart)
    if len(set(layout.xs)) * len(set(table.keys(layout.by))) > _MOST_CELLS:
        raise CkError(f"the heat map would have over {_MOST_CELLS:,} cells; choose coarser axes with --x and --by")
    series = split_series(table, layout.xs, layout.by, chart.y, chart.objective)
    caption_omissions(chart, layout, series)
    places = positions(series)
    grid, failed = np.full((len(series), len(places)), np.nan), []
    for row, one in enumerate(series):
        grid[row, columns := [places[x] for x in one.xs]] = one.values
        corners = np.where(np.isnan(one.values), np.nan, row + 0.33)
        mark_quick(axes, table, one.rows, np.add(columns, 0.38), corners)
        failed += [(places[one.xs[index]], row) for index in one.failed]
    if not np.isfinite(grid).any():
        raise CkError(f"no point that is ok has both {layout.x} and {chart.y}, so there is nothing to colour")
    log, rate = wants_log(chart, grid), chart.maximizes_y() is not False
    image = axes.imshow(
        grid, cmap="viridis" if rate else "viridis_r", norm=LogNorm() if log else Normalize(), aspect="auto"
    )
    scale = picture_of(axes).colorbar(image, label=axis_label(chart.y, table))
    number_ticks(scale.ax.yaxis, log=log)
    if failed:
        axes.plot(*zip(*failed, strict=True), "x", color=GREY, gid="failed")
    marks = {"failed": "× failed", "quick": "○ quick trial"}
    chart.captions.extend(
        [f"yellow is {'most' if rate else 'least'}", *{marks[line.get_gid() or ""]: 0 for line in axes.lines}]
    )
    if any(table.column("quick")) and not table.varying(table.problem_columns):  # a lucky one may have the best colour
        winner = best_first(table, chart.objective())[0]
        for row, one in enumerate(series):
            if winner in one.rows:
                corner = places[one.xs[one.rows.index(winner)]] - 0.5, row - 0.5
                axes.add_patch(Rectangle(corner, 1, 1, fill=False, color=VERMILION, linewidth=2.5, clip_on=False))
                chart.captions.append("the winner has a frame")
    if max(grid.shape) <= _MOST_NUMBERED:
        for row, column in np.argwhere(np.isfinite(grid)).tolist():
            dark = sum(image.cmap(image.norm(grid[row, column]))[:3]) < 1.45
            text = format_value(float(f"{grid[row, column]:.3g}"))
            colour = "white" if dark else "black"
            axes.text(column, row, text, ha="center", va="center", fontsize=7, color=colour, gid="cell")
    names = [next(iter(one.key.values())) if len(one.key) == 1 else one.label for one in series]
    names_down(axes, names, lines_each=2 if len(names) <= _MOST_NUMBERED else min(1, 40 / len(names)))
    name_ticks(axes.yaxis, names, 40)
    names_across(axes, list(places))
    axes.set(
        xlabel=axis_label(layout.x, table),
        ylabel=axis_label(", ".join(layout.by), table),
        ylim=(-0.5, len(series) - 0.5),
    )
    return plotted_numbers(chart, layout.x, series)


def _choose_axes(chart: Chart) -> Arrangement:
    table, varying = chart.table, dimensions(chart.table)
    tuned = [] if chart.x and chart.by else [one["tunable"] for one in rank_tunables(table, chart.y)]
    sizes = ranked_axes(table, (name for name in varying if name not in table.tunables))
    ranked = list(dict.fromkeys([*sizes, *tuned, *ranked_axes(table, varying), *varying]))
    x = chart.x or next((name for name in ranked if name not in (chart.by or ())), None)
    by = chart.by or (table.free_of([x], ranked)[:1] if x else [])
    if not x or not by:
        raise CkError("a heat map needs two columns that vary; name them with --x and --by, or use --kind=bar")
    if not chart.by:  # a tunable of one name can mean another thing in another variant
        by = [*table.free_of([x, *by], contenders(table, varying)), *by]
    return Arrangement(x, table.column(x), by)
