"""Each case along the commits, in git's order, with its steps marked."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ckrepo import CkError
from ckrepo.terminal import count_of
from ckrepo_modules.common.figures import names_across, number_axis
from ckrepo_modules.history.steps import tied_together
from ckrepo_modules.history.timeline import FLOOR, in_history
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import LEGIBLE_SERIES
from ckrepo_modules.plot.marks import (
    add_legend,
    axis_label,
    colour_of,
    mark_failures,
    marker_of,
    start_at_zero,
    wants_log,
)
from ckrepo_modules.plot.steps import steps_of

_MOST_LABELS = 20
_MOST_MARKERS = 200  # on a line; more would only thicken it


def draw(axes: Axes, chart: Chart) -> list[dict[str, Any]]:
    if not (table := in_history(chart.history)):
        raise CkError("no point was measured at a clean git commit; record some with `run --commits=A..B`")
    (commits, _, every, _), steps, name = steps_of(chart)
    shown = sorted(sorted(range(len(every)), key=lambda index: not steps[index])[:LEGIBLE_SERIES])
    if len(shown) < len(every):
        chart.captions.append(f"{len(shown)} of {len(every):,} cases, those with steps first; choose with --where")
    handles, numbers, count = [], [], sum(len(steps[index]) for index in shown)
    is_scaled = False
    for look, index in enumerate(shown):
        series, colour = every[index], colour_of(look)
        tied = tied_together(series.readings)
        is_scaled |= not {(one.place, one.run) for one in tied} <= {(one.place, one.run) for one in series.readings}
        values = {one.place: math.exp(one.log) for one in tied}
        style: dict[str, Any] = {"marker": marker_of(look) if len(values) < _MOST_MARKERS else "", "markersize": 3.5}
        handles += axes.plot(list(values), list(values.values()), color=colour, linewidth=0.9, **style)
        mark_failures(axes, series.failed, colour)
        ratios = {step.after: step.new / step.old for step in steps[index]}
        for step in steps[index]:
            axes.axvline(step.after, color=colour, linestyle="--", linewidth=0.8, gid="step")
            if count <= _MOST_LABELS:
                label = f"{commits[step.after][:7]} {ratios[step.after] - 1:+.0%}"
                place: dict[str, Any] = {"xytext": (3, 0), "textcoords": "offset points", "rotation": 90}
                axes.annotate(
                    label,
                    (step.after, 0.03 + 0.24 * (look % 3)),
                    xycoords=axes.get_xaxis_transform(),
                    fontsize=8,
                    color=colour,
                    **place,
                )
        numbers += [
            {"commit": commits[at], **series.key, name: value, "step": ratios.get(at)} for at, value in values.items()
        ]
    names_across(axes, [commit[:7] for commit in commits])
    log = wants_log(chart, np.array([row[name] for row in numbers], dtype=float))
    axes.margins(y=0.12)
    if not log:
        start_at_zero(axes)
    number_axis(axes, "y", log=log)
    axes.set(xlabel="Commit, oldest first", ylabel=axis_label(chart.y, table))
    add_legend(axes, handles, [every[index].label for index in shown])
    chart.captions.append(f"{count_of(count, 'step')} marked, as `changes` finds them")
    if is_scaled:
        chart.captions.append("an earlier run is scaled to agree with a later one on the commits that they share")
    if name == FLOOR:
        axes.set_ylabel(f"{axes.get_ylabel()}, fastest tenth")
        chart.captions.append("each time is the mean of the fastest tenth of its samples, so lower than its median")
    return numbers
