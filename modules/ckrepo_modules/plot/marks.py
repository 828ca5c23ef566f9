"""What the kinds of plot draw alike: units, scales, the look of a series, failures and the legend."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ckrepo.terminal import count_of
from ckrepo_modules.common.figures import COLOURS, GREY, distinct_labels, picture_of, shorten
from ckrepo_modules.compare.overtaking import Floats
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import LEGIBLE_SERIES

MANY = 3000  # marks; more are drawn thinner, and as pixels even in a vector file
_WIDE = 100  # a range of more than this factor gets a logarithmic axis
_MARKERS = "osD^vP*"

_NAMES = {"time_ms": "Time (ms)", "gflops": "Performance (GFLOP/s)", "gbps": "Bandwidth (GB/s)"}
_NAMES["Gflops/s"] = _NAMES["GFLOP/s"] = _NAMES["gflops"]
_UNITS = {"_ms": "ms", "_us": "µs", "_ns": "ns", "_s": "s", "_mb": "MB", "_mib": "MiB", "_kb": "kB", "_bytes": "bytes"}


def axis_label(name: str) -> str:
    for suffix, unit in _UNITS.items():
        if name not in _NAMES and name.isidentifier() and name.lower().endswith(suffix):
            return shorten(f"{name[: -len(suffix)]} ({unit})")
    return _NAMES.get(name) or shorten(name)


def is_wide(values: Floats) -> bool:
    known = values[np.isfinite(values)]
    return bool(known.size and known.min() > 0 and known.max() > _WIDE * known.min())


def wants_log(chart: Chart, values: Floats) -> bool:
    """Whether the value axis is logarithmic. It cannot be when nothing is positive."""
    if not chart.log:
        return chart.log is None and is_wide(values)
    if not (values > 0).any():
        return False
    if lost := int((values <= 0).sum()):
        chart.captions.append(f"{count_of(lost, 'value')} of 0 or less cannot be shown on a logarithmic axis")
    return True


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
    if named:
        columns = math.ceil(len(named) / (LEGIBLE_SERIES + 1))
        axes.legend(*zip(*named, strict=True), loc="upper left", bbox_to_anchor=(1.01, 1), fontsize=8, ncols=columns)
        figure = picture_of(axes)
        figure.set_figwidth(figure.get_figwidth() + 0.06 * columns * max(len(label) for _, label in named))
        figure.set_figheight(max(figure.get_figheight(), 1.2 + 0.18 * len(named) / columns))
