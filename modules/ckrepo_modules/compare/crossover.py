"""The `crossover` action: the size from which one variant stays ahead of another."""

from collections import defaultdict
from itertools import chain, combinations
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from ckrepo import CkError, Target
from ckrepo.terminal import count_of, format_value
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.compare.lead import find_lead
from ckrepo_modules.compare.series import DataSeries, dimensions, is_numeric, ranked_axes, split_series
from ckrepo_modules.compare.spread import add_spread
from ckrepo_modules.experiment.host_baselines import beside_gpus, select_points
from ckrepo_modules.experiment.labels import IDENTITY, label_of
from ckrepo_modules.experiment.objectives import choose_objective
from ckrepo_modules.experiment.selection import Selection, newest_runs
from ckrepo_modules.experiment.table import Table

_MOST_PAIRS = 5000


class Crossover(TypedDict):
    variants: list[str]
    case: str  # what else is fixed
    crossover: float | None  # the first x from which `leader` stays ahead; None if the lead never changes
    leader: str | None
    speedup: float | None  # the leader's median lead from there on
    sizes: int  # that both have results for
    summary: str


def crossover(
    target: Target,
    *,
    selection: Selection,
    ranking: ObjectiveFlags,
    x: str | None = None,
    metric: str | None = None,
    by: str | None = None,
) -> dict[str, Any]:
    """Find, for each pair of variants, the value of a parameter from which one stays ahead, or that there is none.

    Args:
        x: The parameter, or an expression such as 'rows*cols'. By default, the one with the most values.
        metric: Another name for --objective.
        by: The column whose values compete, such as device. The default is variant.
    """
    chosen = newest_runs(select_points(target, selection))
    objective, (table, notes) = choose_objective(chosen, ranking, metric), beside_gpus(chosen)
    varying, metric = dimensions(table), objective.expression
    named = (name for name in varying if name not in (x, "dataset") and not is_numeric(table.column(name)))
    by = by or next(chain((name for name in IDENTITY if name in varying), named), "variant")
    if not table.varying([by]):
        raise CkError(f"a crossover needs two values of {by}; record more, or name another column with --by")
    if by == "device" and notes:
        hosted = {chosen.column("variant")[row] for row, one in enumerate(chosen.provenances) if "beside" in one}
        rest = chosen.filter(variant not in hosted for variant in chosen.column("variant"))
        table, notes = rest or chosen, [f"{note}, so it is left out" for note in notes if rest]
    others = [name for name in dimensions(table) if name != by]
    x = x or next((name for name in ranked_axes(table, others) if is_numeric(table.column(name))), None)
    if x is None:
        raise CkError("no numeric parameter varies; record a sweep such as --n=64..4096:x2, or choose one with --x")
    xs = table.column(x)
    if not is_numeric(value for value in xs if value is not None):
        raise CkError(f"{x} is not a number, so its values have no order; choose another with --x")
    fixed = table.free_of([x, by], [name for name in others if name not in table.tunables and name != "experiment"])
    series = split_series(table, xs, [*fixed, by], metric, lambda: objective)
    add_spread(table, series, metric, "interval")
    groups = defaultdict(list)
    for one in series:
        one.label, case = label_of({by: one.key[by]}), label_of({name: one.key[name] for name in fixed})
        if lost := int((one.values <= 0).sum()):
            notes.append(
                f"{one.label}: {metric} is 0 or less at {count_of(lost, 'size')}, where a ratio has no meaning"
            )
        if np.isnan(one.values).all():
            notes.append(f"{one.label}{case and ' at ' + case} is left out: {_why_no_result(table, one, metric)}")
        else:
            groups[case].append(one)
    if sum(len(group) * (len(group) - 1) // 2 for group in groups.values()) > _MOST_PAIRS:
        raise CkError(f"there are over {_MOST_PAIRS:,} pairs; choose some with --variant or --where")
    rows = [
        judge_pair(*pair, x, objective.maximize, case)
        for case, group in groups.items()
        for pair in combinations(group, 2)
    ]
    if not rows:
        raise CkError("; ".join([f"no two values of {by} have results for the same problem", *notes[:3]]))
    return {"x": x, "metric": metric, "rows": rows, "notes": notes}


def _why_no_result(table: Table, series: DataSeries, metric: str) -> str:
    if "ok" in series.statuses:
        return f"it has no {metric}"
    message = table.column("message")[series.rows[0]]
    return f"every point is {' or '.join(dict.fromkeys(series.statuses))}" + (f" ({message})" if message else "")


def judge_pair(first: DataSeries, second: DataSeries, x: str, maximize: bool, case: str = "") -> Crossover:
    """The series' `xs` must be numbers."""
    _, left, right = np.intersect1d(first.xs, second.xs, assume_unique=True, return_indices=True)
    measured = (first.values[left] > 0) & (second.values[right] > 0)
    left, right = left[measured], right[measured]
    names = [first.label, second.label]
    found = Crossover(
        variants=names, case=case, crossover=None, leader=None, speedup=None, sizes=len(left), summary="no crossover: "
    )
    if len(left) < 2:
        found["summary"] += f"fewer than two values of {x} have a positive result for both"
        return found
    leads = np.log(second.values[right] / first.values[left]) * (-1 if maximize else 1)
    side, start = find_lead(leads, float(np.hypot(_standard_error(first, left), _standard_error(second, right))))
    at, last = first.xs[left[start]], format_value(first.xs[left[-1]])
    if side is None:
        found["summary"] += f"neither stays ahead up to {x}={last}"
        return found
    won = leads[start:] * (-1 if side else 1)
    found["leader"], found["speedup"] = names[side], float(np.exp(np.median(won)))
    tally = f"{found['speedup']:.3g}x in the median, ahead at {int((won > 0).sum())} of {len(won)} sizes"
    if start:
        found["crossover"] = at
        found["summary"] = f"{names[side]} stays ahead from {x}={format_value(at)} ({tally})"
    else:
        found["summary"] += f"{names[side]} leads across {x}={format_value(at)}..{last} ({tally})"
    return found


def _standard_error(series: DataSeries, items: NDArray[np.intp]) -> float:
    """Of a typical value, relative to it. A 95% interval is about four of them wide."""
    widths = ((series.high - series.low) / np.where(series.values > 0, series.values, np.nan))[items]
    known = widths[np.isfinite(widths)]
    return float(np.median(known)) / 4 if known.size else 0.0


def show_crossover(result: dict[str, Any]) -> str:
    lines = (
        f"{' vs '.join(row['variants'])}{row['case'] and ' at ' + row['case']}: {row['summary']}"
        for row in result["rows"]
    )
    return "\n".join([*lines, *(f"note: {note}" for note in result["notes"])])
