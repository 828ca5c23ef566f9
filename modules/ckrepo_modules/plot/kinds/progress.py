"""A search as it went: each evaluation, and the best so far."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ckrepo import CkError
from ckrepo.terminal import format_value
from ckrepo_modules.common.figures import number_axis
from ckrepo_modules.common.point import is_failure, more_is_better
from ckrepo_modules.compare.cases import label_of
from ckrepo_modules.compare.overtaking import Floats
from ckrepo_modules.compare.series import results_of
from ckrepo_modules.experiment.revisions import latest_revisions
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import LEGIBLE_SERIES
from ckrepo_modules.plot.marks import MANY, add_legend, axis_label, colour_of, mark_failures, wants_log


def draw(axes: Axes, chart: Chart) -> Iterator[dict[str, Any]]:
    table = latest_revisions(chart.history)
    if len(
        searched := table.filter(not provenance.get("details", {}).get("final") for provenance in table.provenances)
    ):
        table = searched  # the leaders that are measured again at the end are no evaluations
    by = chart.by or table.varying(["experiment", "device", "program", "dataset", *table.parameters, *table.conditions])
    searches = defaultdict(list)
    for row, key in enumerate(table.keys(by)):
        searches[key].append(row)
    if len(searches) > LEGIBLE_SERIES:
        raise CkError(f"{', '.join(by)} make {len(searches):,} searches, too many to draw; choose some with --where")
    values, statuses, ids = results_of(table, chart.y), table.column("status"), table.column("point")
    improve = np.fmax if more_is_better(chart.y) else np.fmin
    handles, labels, drawn = [], [], []
    for index, (key, rows) in enumerate(searches.items()):
        steps, best, colour = np.arange(1, len(rows) + 1), improve.accumulate(values[rows]), colour_of(index)
        many = len(rows) > MANY
        axes.plot(
            steps, values[rows], ".", color=colour, alpha=0.4, markersize=2.5 if many else 6, mew=0, rasterized=many
        )
        handles += axes.plot(steps, best, color=colour, drawstyle="steps-post", linewidth=1.8)
        mark_failures(axes, [step for step, row in enumerate(rows, 1) if is_failure(statuses[row])], colour)
        name = label_of(dict(zip(by, key, strict=True)))
        labels.append(f"{name or 'best'}: {_outcome(best)}")
        drawn.append((name, rows, best))
    number_axis(axes, "y", log=wants_log(chart, values) or (chart.log is None and _spreads(values)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.set(xlabel="Evaluation", ylabel=axis_label(chart.y))
    add_legend(axes, handles, labels)
    chart.captions.append("each evaluation in the order recorded, and the best so far")
    return (
        {"search": name, "evaluation": step, chart.y: _known(values[row]), "best": _known(so_far)}
        | {"status": statuses[row], "point": ids[row]}
        for name, rows, best in drawn
        for step, (row, so_far) in enumerate(zip(rows, best, strict=True), 1)
    )


def _spreads(values: Floats) -> bool:
    """The last few percent are the interesting ones, and a linear axis soon hides them."""
    known = values[np.isfinite(values)]
    return bool(known.size and 0 < 5 * known.min() < known.max())


def _outcome(best: Floats) -> str:
    if np.isnan(best[-1]):
        return "no result"
    return f"{format_value(float(best[-1]))} after {int(np.argmax(best == best[-1])) + 1:,}"


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
