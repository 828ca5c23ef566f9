"""What the kinds of plot draw alike: units, scales, the look of a series, failures and the legend."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ckrepo.terminal import count_of, format_value
from ckrepo_modules.common.figures import COLOURS, GREY, distinct_labels, picture_of, shorten
from ckrepo_modules.common.limits import split_limit
from ckrepo_modules.common.metrics import find_metric
from ckrepo_modules.compare.lead import Floats
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import LEGIBLE_SERIES

MANY = 3000  # marks; more are drawn thinner, and as pixels even in a vector file
_WIDE = 100  # a range of more than this factor gets a logarithmic axis
NEAR_BEST = 5  # the same where the values near the best matter most, since a linear axis soon hides them
_FAR = 2  # times the greatest result; an axis does not stretch to a sample beyond this
_MARKERS = "osD^vP*"

_QUANTITIES = {"time_ms": "Time", "gflops": "Performance", "gbps": "Bandwidth"}
_RING: dict[str, Any] = {
    "marker": "o",
    "linestyle": "",
    "color": "black",
    "markerfacecolor": "white",
    "markersize": 4.5,
}


def axis_label(name: str, table: Table) -> str:
    """Such as `Time (ms)`, or `energy (J)` for energy_j."""
    name, limit = split_limit(name)
    unit = find_metric(name, table.declared_metrics).unit if name.isidentifier() or table.has(name) else ""
    quantity = _QUANTITIES.get(name) or re.sub(rf"(?i)[ _(]+{re.escape(unit)}\)?$", "", name)
    return shorten((f"{quantity} ({unit})" if unit else name) + (limit and f" if {limit}"))


def is_wide(values: Floats, factor: float = _WIDE) -> bool:
    known = values[np.isfinite(values)]
    return bool(known.size and known.min() > 0 and known.max() > factor * known.min())


def wants_log(chart: Chart, values: Floats, factor: float = _WIDE) -> bool:
    """Whether the value axis is logarithmic. It cannot be when nothing is positive."""
    if not chart.log:
        return chart.log is None and is_wide(values, factor)
    if not (values > 0).any():
        return False
    if lost := int((values <= 0).sum()):
        chart.captions.append(f"{count_of(lost, 'value')} of 0 or less cannot be shown on a logarithmic axis")
    return True


def reach_of(chart: Chart, results: Floats, extremes: Floats, noun: str) -> float | None:
    """Where a linear axis ends if a few slow samples would flatten the results; else None."""
    top = np.max(results[np.isfinite(results)], initial=0)
    if not top or not (far := extremes[extremes > _FAR * top]).size:
        return None
    chart.captions.append(f"off the scale: {count_of(far.size, noun)}, up to {format_value(float(far.max()))}")
    return 1.1 * float(np.max(extremes[extremes <= _FAR * top], initial=top))


def start_at_zero(axes: Axes, top: float | None = None) -> None:
    """The margin is a share of the whole height, so that a level line keeps off the top edge."""
    axes.update_datalim([(0, 0)], updatex=False)
    axes.autoscale(axis="y")
    axes.set_ylim(0, top)


def colour_of(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def marker_of(index: int) -> str:
    """There is one marker less than there are colours, so pairs repeat only after 56 series."""
    return _MARKERS[index % len(_MARKERS)]


def mark_failures(axes: Axes, places: Sequence[float], colour: str, *, down: bool = False) -> None:
    """Crosses on the axis itself, where no result can be."""
    if places:
        edge = [0.0] * len(places)
        xs, ys, frame = (
            (edge, places, axes.get_yaxis_transform()) if down else (places, edge, axes.get_xaxis_transform())
        )
        (crosses,) = axes.plot(xs, ys, "x", color=colour, markeredgewidth=1.6, transform=frame, gid="failed", zorder=5)
        crosses.set(clip_on=False, in_layout=False, rasterized=len(places) > MANY)


def mark_quick(axes: Axes, table: Table, rows: Sequence[int], xs: Floats, ys: Floats) -> None:
    """Rings on those of the rows that are a search's quick trials."""
    if (quick := np.array(list(map(table.column("quick").__getitem__, rows)), bool) & np.isfinite(xs + ys)).any():
        axes.plot(xs[quick], ys[quick], gid="quick", zorder=4, rasterized=len(rows) > MANY, mew=0.7, **_RING)


def add_legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Beside the plot, where it hides nothing."""
    labels = [label or "(not set)" for label in labels] if len(labels) > 1 else labels
    named = [(handle, label) for handle, label in zip(handles, distinct_labels(labels, 44), strict=True) if label]
    if len(named) > 2 * LEGIBLE_SERIES:
        named[2 * LEGIBLE_SERIES - 2 :] = [
            (Line2D([], [], linestyle=""), f"and {len(named) - 2 * LEGIBLE_SERIES + 2} more")
        ]
    if any(line.get_gid() == "failed" for line in axes.lines):
        named.append((Line2D([], [], color=GREY, marker="x", markeredgewidth=1.6, linestyle=""), "failed"))
    if any(line.get_gid() == "quick" for line in axes.lines):
        named.append((Line2D([], [], **_RING), "quick trial"))
    if named:
        columns = math.ceil(len(named) / (LEGIBLE_SERIES + 1))
        axes.legend(*zip(*named, strict=True), loc="upper left", bbox_to_anchor=(1.01, 1), fontsize=8, ncols=columns)
        figure = picture_of(axes)
        figure.set_figwidth(figure.get_figwidth() + 0.06 * columns * max(len(label) for _, label in named))
        figure.set_figheight(max(figure.get_figheight(), 1.2 + 0.18 * len(named) / columns))
