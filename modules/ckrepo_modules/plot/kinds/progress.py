"""A search as it went: each evaluation, and the best so far."""

from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ckrepo import CkError
from ckrepo.terminal import format_value
from ckrepo_modules.common.figures import number_axis
from ckrepo_modules.common.point import UNNAMED_VARIANT, is_failure
from ckrepo_modules.compare.series import results_of
from ckrepo_modules.experiment.labels import label_of, row_labels
from ckrepo_modules.experiment.ranking import best_first, first_rows
from ckrepo_modules.experiment.revisions import latest_revisions
from ckrepo_modules.experiment.table import group_rows
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import LEGIBLE_SERIES
from ckrepo_modules.plot.marks import (
    MANY,
    NEAR_BEST,
    add_legend,
    axis_label,
    colour_of,
    mark_failures,
    marker_of,
    wants_log,
)

_MARKS = ["status", "quick", "point"]


def draw(axes: Axes, chart: Chart) -> list[dict[str, Any]]:
    table, newest, objective = latest_revisions(chart.history), chart.table, chart.objective()
    by = chart.by or table.varying(["experiment", *table.problem_columns])
    searches, winners = group_rows(table, by), first_rows(newest.keys(by), best_first(newest, objective))
    if len(searches) > LEGIBLE_SERIES:
        raise CkError(f"{', '.join(by)} make {len(searches):,} searches, too many to draw; choose some with --where")
    values, cells = results_of(table, chart.y), table.rows(_MARKS)
    costs = list(map(objective.cost, results_of(table, objective.expression).tolist()))
    final = [one.get("action") == "autotune" and not one.get("quick") for one in table.provenances]
    better = partial(min, key=costs.__getitem__)
    handles, labels, numbers, variants = [], [], [], table.column("variant")
    keys: dict[str, Any] = {}  # for the legend, where a search has several variants
    for index, (key, rows) in enumerate(searches.items()):
        # The leaders that a search measures again at its end are no evaluations.
        rows = [row for row in rows if not final[row]] or rows
        steps, colour, many = np.arange(1, len(rows) + 1), colour_of(index), len(rows) > MANY
        best = values[list(accumulate(rows, better))]
        own = np.array([variants[row] for row in rows])
        for look, variant in enumerate(names := dict.fromkeys(own.tolist())):
            shade = colour_of(look) if len(searches) == 1 else colour
            style: dict[str, Any] = {"color": shade, "alpha": 0.45, "ms": 1.5 if many else 4.5, "mew": 0}
            at = own == variant
            dots = axes.plot(steps[at], values[rows][at], marker_of(look), rasterized=many, **style)
            if len(names) > 1:
                keys.setdefault(variant, dots[0])
        axes.plot(steps, best, color=colour, drawstyle="steps-post", linewidth=1.8)
        mark_failures(axes, [step for step, row in enumerate(rows, 1) if is_failure(cells[row]["status"])], colour)
        winner = newest.take([winners[key]]) if key in winners else table.take(rows[-1:])
        (answer,), (cell,) = results_of(winner, chart.y), winner.rows(_MARKS)
        name = label_of(dict(zip(by, key, strict=True)))
        handles += axes.plot([len(rows) + 1], [answer], "*", color=colour, markersize=11)
        outcome = "no result" if np.isnan(answer) else format_value(float(answer)) + " (quick trial)" * cell["quick"]
        labels.append(f"{name or 'best'}: {outcome}")
        if len(searches) == 1 and cell["status"] == "ok":
            shown = table.tunables if set(variants) == {UNNAMED_VARIANT} else ["variant", *table.tunables]
            chart.captions.append(f"the best is {''.join(row_labels(winner, shown)) or UNNAMED_VARIANT}")
        numbers += [
            {"search": name, "evaluation": step, chart.y: _known(values[row]), "best": _known(so_far), **cells[row]}
            | {"winner": cell["point"]}
            for step, (row, so_far) in enumerate(zip(rows, best, strict=True), 1)
        ]
    number_axis(axes, "y", log=wants_log(chart, values, NEAR_BEST))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.set(xlabel="Evaluation", ylabel=axis_label(chart.y, table))
    add_legend(axes, [*handles, *keys.values()], [*labels, *keys])
    kind = "quick trial" if any(table.column("quick")) else "evaluation"
    chart.captions.append(
        f"each {kind} in the order recorded, the best of them so far, and a star for the final answer"
    )
    return numbers


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
