"""One metric against another, with the Pareto front picked out."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ckrepo import CkError
from ckrepo_modules.common.figures import number_axis
from ckrepo_modules.common.front import front_objectives, front_of
from ckrepo_modules.compare.series import results_of
from ckrepo_modules.experiment.labels import label_of, row_labels
from ckrepo_modules.experiment.ranking import objective_of, row_costs
from ckrepo_modules.experiment.table import group_rows
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import LEGIBLE_SERIES, front_metrics
from ckrepo_modules.plot.marks import MANY, add_legend, axis_label, colour_of, mark_quick, wants_log

_MOST_NAMED = 16


def draw(axes: Axes, chart: Chart) -> Iterator[dict[str, Any]]:
    table, recorded = chart.table, front_metrics(chart.table)
    y = chart.y if chart.x or chart.y in recorded or not recorded else recorded[0]
    if not (x := chart.x or next((name for name in recorded if name != y), None)):
        raise CkError("name the two metrics of the front, as in --x=energy_j --y=time_ms")
    metrics = [x, y, *(name for name in recorded if name not in (x, y) and {x, y} <= set(recorded))]
    objectives = front_objectives(metrics, chart.ranking, partial(objective_of, table))
    costs = list(zip(*(row_costs(table, objective) for objective in objectives), strict=True))
    xs, ys = results_of(table, x), results_of(table, y)
    by = chart.by or table.varying(table.problem_columns)
    if len(groups := group_rows(table, by)) > LEGIBLE_SERIES:
        raise CkError(f"{', '.join(by)} make {len(groups):,} fronts, too many to draw; choose some with --where")
    fronts = {key: front_of({row: costs[row] for row in rows}) for key, rows in groups.items()}
    if not any(fronts.values()):
        raise CkError(f"no point that is ok has {' and '.join(metrics)}")
    handles, labels = [], []
    for index, (key, rows) in enumerate(groups.items()):
        colour, front, many = colour_of(index), fronts[key], len(rows) > MANY
        axes.plot(xs[rows], ys[rows], ".", color=colour, alpha=0.3, ms=2.5 if many else 6, mew=0, rasterized=many)
        style = "-" if len(metrics) == 2 else ""
        handles += axes.plot(xs[front], ys[front], "o", ms=7, linestyle=style, color=colour, drawstyle="steps-post")
        labels.append(label_of(dict(zip(by, key, strict=True))) or "the front")
        mark_quick(axes, table, front, xs[front], ys[front])
        if len(groups) == 1 and len(front) <= _MOST_NAMED:
            names = row_labels(own := table.take(front), own.varying(["variant", *table.tunables]) or ["variant"])
            for number, (row, name) in enumerate(zip(front, names, strict=True), 1):
                axes.annotate(str(number), (xs[row], ys[row]), (-5, -11), textcoords="offset points", fontsize=8)
                handles += axes.plot([], [], linestyle="")
                labels.append(f"{number}: {name}")
    number_axis(axes, "x", log=_wants_log(chart, xs))
    number_axis(axes, "y", log=_wants_log(chart, ys))
    axes.set(xlabel=axis_label(x, table), ylabel=axis_label(y, table))
    add_legend(axes, handles, labels)
    chart.captions.append(f"no configuration beats one on the front in {' and '.join(metrics)} at once")
    members = {row for front in fronts.values() for row in front}
    cells = table.rows([*by, "variant", *table.tunables, *metrics, "status", "quick", "point"])
    return (cell | {"front": row in members} for row, cell in enumerate(cells))


def _wants_log(chart: Chart, values: Any) -> bool:
    """The front lies in one corner, which a linear axis soon hides."""
    known = values[np.isfinite(values)]
    return wants_log(chart, values) or bool(chart.log is None and 0 < 5 * known.min() < known.max())
