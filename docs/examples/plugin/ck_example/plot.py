"""A plot kind: each point's raw samples as a cumulative distribution."""

from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes

from ckrepo_modules.common.point import describe_point
from ckrepo_modules.plot.contract import Chart


def draw_ecdf(axes: Axes, chart: Chart) -> Iterator[dict[str, Any]]:
    """Yields the plotted numbers, which `--data` saves."""
    for point in chart.table.where("status == 'ok'").points():
        if samples := point["samples"].get(chart.y):
            axes.ecdf(samples, label=describe_point(point))
            yield from ({"case": describe_point(point), chart.y: sample} for sample in samples)
    axes.set(xlabel=chart.y, ylabel="share of samples")
    axes.legend()
