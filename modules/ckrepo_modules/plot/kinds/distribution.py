"""Every raw sample of each point, over a box of its quartiles: it shows outliers, and times that come in clusters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ckrepo import CkError
from ckrepo_modules.common.figures import BLUE, MOST_NAMES_DOWN, VERMILION, names_down, number_axis
from ckrepo_modules.common.point import is_failure
from ckrepo_modules.compare.spread import read_samples
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import case_labels
from ckrepo_modules.plot.marks import MANY, add_legend, axis_label, mark_failures, reach_of, wants_log

_MOST_POINTS = 10 * MOST_NAMES_DOWN


def draw(axes: Axes, chart: Chart) -> Iterator[dict[str, Any]]:
    table = chart.table
    if len(table) > _MOST_POINTS:
        raise CkError(f"a distribution shows at most {_MOST_POINTS:,} points, not {len(table):,}; choose with --where")
    statuses, quick = table.column("status"), table.column("quick")
    labels = [label + " (quick trial)" * bool(quick[row]) for row, label in enumerate(case_labels(table))]
    good = [row for row, status in enumerate(statuses) if status == "ok"]
    read = zip(good, read_samples(table, good, chart.y), strict=True)
    samples = {row: np.array(values, dtype=float) for row, (_, values) in read if values}
    if not samples:
        raise CkError(f"no point has raw samples of {chart.y}; --kind=bar shows summaries")
    rows, everything = list(samples), np.concatenate(list(samples.values()))
    # Height within a row is the order of taking, so a drift shows as a slope.
    heights = np.concatenate([row + np.linspace(-0.3, 0.3, len(values) + 2)[1:-1] for row, values in samples.items()])
    many = len(everything) > MANY
    axes.plot(everything, heights, ".", color=BLUE, alpha=0.6, markersize=2 if many else 5, mew=0, rasterized=many)
    low, middle, high = np.transpose([np.percentile(values, [25, 50, 75]) for values in samples.values()])
    axes.barh(rows, high - low, 0.7, low, color="#dddddd")
    axes.vlines(middle, np.subtract(rows, 0.35), np.add(rows, 0.35), color="black", linewidth=1.2, zorder=3)
    mark_failures(axes, [row for row, status in enumerate(statuses) if is_failure(status)], BLUE, down=True)
    axes.use_sticky_edges = False
    names_down(axes, labels, lines_each=1.5)
    log = wants_log(chart, everything if chart.log else middle)
    if not log and (end := reach_of(chart, middle, everything, "sample")):
        start = everything.min() - 0.05 * (end - everything.min())
        axes.set_xlim(start, end)
        far = heights[everything > end]
        axes.plot([end] * len(far), far, ">", color=VERMILION, markersize=5, clip_on=False, gid="far")
    number_axis(axes, "x", log=log)
    axes.set_xlabel(axis_label(chart.y, table))
    add_legend(axes, [], [])
    chart.captions.append("samples in the order taken, from the top of each row, with their median and quartiles")
    ids = table.column("point")
    return (
        {"case": labels[row], chart.y: value, "quick": quick[row], "point": ids[row]}
        for row, values in samples.items()
        for value in values.tolist()
    )
