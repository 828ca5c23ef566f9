"""One metric against another, with the Pareto front picked out."""

from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes

from ckrepo import CkError
from ckrepo_modules.common.figures import number_axis
from ckrepo_modules.common.limits import split_limit
from ckrepo_modules.compare.series import results_of
from ckrepo_modules.experiment.labels import row_labels
from ckrepo_modules.experiment.ranking import best_rows
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import LEGIBLE_SERIES
from ckrepo_modules.plot.marks import MANY, NEAR_BEST, add_legend, axis_label, colour_of, mark_quick, wants_log
from ckrepo_modules.plot.searches import find_fronts, front_metrics

_MOST_NAMED = 16


def draw(axes: Axes, chart: Chart) -> Iterator[dict[str, Any]]:
    table, recorded = chart.table, front_metrics(chart.table)
    y = chart.y if chart.x or chart.y in recorded or not recorded else recorded[0]
    if not (x := chart.x or next((name for name in recorded if name != y), None)):
        raise CkError("name the two metrics of the front, as in --x=energy_j --y=time_ms")
    metrics = [x, y, *(name for name in recorded if name not in (x, y) and {x, y} <= set(recorded))]
    xs, ys = results_of(table, x), results_of(table, y)
    by = chart.by or table.varying(table.problem_columns)
    if len(groups := find_fronts(table, metrics, chart.ranking, by)) > LEGIBLE_SERIES:
        raise CkError(f"{', '.join(by)} make {len(groups):,} fronts, too many to draw; choose some with --where")
    if not (members := {row for *_, front in groups for row in front}):
        raise CkError(f"no point that is ok has {' and '.join(metrics)}")
    handles, labels = [], []
    for index, (label, rows, front) in enumerate(groups):
        colour, many = colour_of(index), len(rows) > MANY
        axes.plot(xs[rows], ys[rows], ".", color=colour, alpha=0.3, ms=2.5 if many else 6, mew=0, rasterized=many)
        style = "-" if len(metrics) == 2 else ""
        handles += axes.plot(xs[front], ys[front], "o", ms=7, linestyle=style, color=colour, drawstyle="steps-post")
        labels.append(label or "the front")
        mark_quick(axes, table, front, xs[front], ys[front])
        if len(groups) == 1 and len(front) <= _MOST_NAMED:
            names = row_labels(own := table.take(front), own.varying(["variant", *table.tunables]) or ["variant"])
            for number, (row, name) in enumerate(zip(front, names, strict=True), 1):
                axes.annotate(str(number), (xs[row], ys[row]), (-5, -11), textcoords="offset points", fontsize=8)
                handles += axes.plot([], [], linestyle="")
                labels.append(f"{number}: {name}")
    if split_limit(chart.y)[1]:
        best = [rows[0] for rows in best_rows(table, chart.objective())]
        handles += axes.plot(xs[best], ys[best], "*", color="black", ms=11)
        labels.append(f"best {chart.y}")
    number_axis(axes, "x", log=wants_log(chart, xs, NEAR_BEST))
    number_axis(axes, "y", log=wants_log(chart, ys, NEAR_BEST))
    axes.set(xlabel=axis_label(x, table), ylabel=axis_label(y, table))
    add_legend(axes, handles, labels)
    chart.captions.append(f"no configuration beats one on the front in {' and '.join(metrics)} at once")
    cells = table.rows([*by, "variant", *table.tunables, *metrics, "status", "quick", "point"])
    return (cell | {"front": row in members} for row, cell in enumerate(cells))
