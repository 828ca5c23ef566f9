"""A map of which configuration wins at which sizes, over the regions that the rule gives each."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from ckrepo import CkError
from ckrepo_modules.common.expressions import evaluate
from ckrepo_modules.common.figures import GREY, names_across, names_down, number_axis
from ckrepo_modules.compare.series import in_order, is_numeric
from ckrepo_modules.experiment.choices import configuration_id, configuration_of
from ckrepo_modules.experiment.columns import parameter_column
from ckrepo_modules.experiment.labels import row_labels
from ckrepo_modules.experiment.objectives import objective_of
from ckrepo_modules.experiment.ranking import best_rows
from ckrepo_modules.experiment.rules import follow
from ckrepo_modules.experiment.storage.records import Rule
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import LEGIBLE_SERIES
from ckrepo_modules.plot.marks import add_legend, colour_of, mark_quick, marker_of
from ckrepo_modules.plot.searches import rules_of

_MOST_ALIGNED = 64
_CELLS = 64  # along each side of the rule's regions


def draw(axes: Axes, chart: Chart) -> Iterator[dict[str, Any]]:
    table, objective = chart.table, objective_of(chart.table, chart.ranking)
    sizes = table.varying(table.problem_columns)
    if others := [name for name in sizes if name not in ("dataset", *table.parameters)]:
        raise CkError(f"a map is for one {others[0]}; choose it with --device or --where")
    if not sizes:
        raise CkError("a map needs several shapes; tune some with `autotune --cases`, or use --kind=progress")
    rules = rules_of(table, objective)
    rule = rules[0] if len(rules) == 1 else None
    kept = (
        [configuration_id(one["variant"], one["tunables"]) for one in rule["options"][: rule["kept"]]] if rule else []
    )
    rivals = table.filter(_identity(table, row) in kept for row in range(len(table))) if kept else table
    rivals = rivals if len(rivals) else table
    if not len(best := rivals.take(rows[0] for rows in best_rows(rivals, objective))):
        raise CkError(f"no ok point has {objective.expression}, so nothing wins")
    x, y = _choose_axes(chart, best, sizes)
    ids = list(map(configuration_of, best.points()))
    names = row_labels(best, best.varying(["variant", *best.tunables]) or ["variant", *best.tunables])
    order = list(dict.fromkeys([*kept, *sorted(ids, key=ids.count, reverse=True)]))
    winners = {one: names[ids.index(one)] for one in order if one in ids}
    xs = _places(axes, "x", best.column(x))
    ys = _places(axes, "y", best.column(y) if y else [winners[one] for one in ids])
    handles, labels = [], []
    for one, name in winners.items():
        rows, index = [row for row, own in enumerate(ids) if own == one], order.index(one)
        colour = colour_of(index) if index < LEGIBLE_SERIES else GREY
        handles += axes.plot(xs[rows], ys[rows], marker_of(index), color=colour, ms=9, mec="white", mew=0.6, zorder=3)
        labels.append(f"#{index + 1} {name}" if one in kept else name)
    mark_quick(axes, best, range(len(best)), xs, ys)
    for side, column in (("x", x), ("y", y)):
        if column and is_numeric(values := best.column(column)):
            number_axis(axes, side, log=chart.log is not False and min(values) > 0)
    axes.set(xlabel=x, ylabel=y or "")
    add_legend(axes, handles, labels)
    chart.captions.append(f"each mark is the best of {'the kept configurations' if kept else 'all'} at that shape")
    if rule and _draw_regions(axes, rule, best, x, y):
        chart.captions.append("the shading is what the rule gives")
    columns = list(dict.fromkeys([x, *filter(None, [y]), *sizes, "variant", *best.tunables, objective.expression]))
    return iter(best.rows([*columns, "quick", "point"]))


def _identity(table: Table, row: int) -> str:
    names = table.provenances[row].get("tunables", ())
    return configuration_id(
        table.column("variant")[row], {name: table.column(parameter_column(name))[row] for name in names}
    )


def _choose_axes(chart: Chart, best: Table, sizes: list[str]) -> tuple[str, str | None]:
    """With one size, or sizes that all follow from one, the configurations go down the side."""
    x = chart.x or next(name for name in (*sizes, sizes[0]) if name not in (chart.by or [chart.y]))
    if chart.by or chart.y in sizes:
        return x, chart.by[0] if chart.by else chart.y
    same = best.column(x)
    return x, next((name for name in sizes if best.column(name) != same and name != x), None)


def _places(axes: Axes, side: str, values: list[Any]) -> Any:
    if is_numeric(values):
        return np.array(values, float)
    names = in_order(values)
    (names_across if side == "x" else names_down)(axes, names)
    return np.array(list(map(names.index, values)), float)


def _draw_regions(axes: Axes, rule: Rule, best: Table, x: str, y: str | None) -> bool:
    """Only where the axes are sizes, and all others are constant or like them."""
    drawn, first = [x, *filter(None, [y])], best.take([0]).points()[0]["params"]
    tied = {name: str(keys["like"]) for name, keys in rule["params"].items() if "like" in keys}
    moving = [name for name in best.varying(list(filter(best.has, rule["params"]))) if name not in drawn]
    if not all(name in rule["params"] and is_numeric(best.column(name)) for name in drawn):
        return False
    with suppress(CkError, KeyError):
        if any(best.column(tied[name]) != best.column(name) for name in moving):
            return False
        limits = axes.get_xlim(), axes.get_ylim()
        edges = [
            (np.geomspace if scale == "log" else np.linspace)(*ends, _CELLS + 1)
            for scale, ends in zip((axes.get_xscale(), axes.get_yscale()), limits, strict=True)
        ]
        edges[1] = edges[1] if y else edges[1][[0, -1]]
        grid = np.full((len(edges[1]) - 1, _CELLS), np.nan)
        steps = {name: _step_of(best.column(name)) for name in drawn}
        for row, column in np.ndindex(grid.shape):
            sizes = dict(first)
            for name, own, at in zip(drawn, edges, (column, row), strict=False):
                middle = float(own[at : at + 2].mean())
                sizes[name] = max(round(middle / steps[name]), 1) * steps[name] if steps[name] else middle
            for name in moving:
                sizes[name] = evaluate(tied[name], sizes)
            if (option := follow(rule, sizes)) and (index := rule["options"].index(option)) < rule["kept"]:
                grid[row, column] = index
        colours = ListedColormap([colour_of(index) for index in range(rule["kept"])])
        axes.pcolormesh(*edges, grid, cmap=colours, vmin=-0.5, vmax=rule["kept"] - 0.5, alpha=0.18, rasterized=True)
        axes.set(xlim=limits[0], ylim=limits[1])
        return True
    return False


def _step_of(values: list[Any]) -> int:
    """The regions are for sizes that are as aligned as the tuned ones, or else constraints would speckle them."""
    if not all(isinstance(value, int) for value in values):
        return 0
    return min(_MOST_ALIGNED, *(value & -value or 1 for value in values))
