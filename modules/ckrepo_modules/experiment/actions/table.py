"""table: a row for each point, repetition or problem."""

from typing import Annotated, Any

from ckrepo import CkError, Target
from ckrepo.values import switch_or
from ckrepo_modules.experiment.actions.layout import Layout, main_columns, present, with_asked_speedups
from ckrepo_modules.experiment.host_baselines import narrow_with_hosts
from ckrepo_modules.experiment.pivot import pivot_notes, pivot_table
from ckrepo_modules.experiment.samples import by_sample
from ckrepo_modules.experiment.selection import Selection, narrow, newest_runs, select_entries
from ckrepo_modules.experiment.speedups import SPEEDUP
from ckrepo_modules.experiment.table import Table, recorded_name


def _to_pivot(value: Any) -> str:
    return "variant" if (name := switch_or(str)(value)) is True else name or ""


def table(
    target: Target,
    *,
    selection: Selection,
    layout: Layout,
    newest: bool = False,
    samples: bool = False,
    pivot: Annotated[str | bool, _to_pivot] = False,
    metric: str | None = None,
) -> dict[str, Any]:
    """Show points, a row for each, failed ones and older runs too.

    Args:
        newest: Keep only the newest run of each case on each device.
        samples: Give a row for each repetition, with raw values.
        pivot: Give a row to each problem, and a column to each variant or, with --pivot=NAME, each value of NAME.
        metric: What the cells of --pivot hold: by default time_ms, or with --speedup that.
    """
    if pivot and samples:
        raise CkError("--pivot shows medians, so it does not go with --samples")
    points = Table.load(select_entries(target, selection.tags))
    points = (narrow_with_hosts if pivot else narrow)(points, selection)
    if layout.speedup and samples:
        raise CkError("--speedup compares medians, so it does not go with --samples")
    points, metric = with_asked_speedups(points, layout), metric or (SPEEDUP if layout.speedup else "time_ms")
    if newest or pivot:
        points = newest_runs(points)
    if pivot:
        cells = pivot_table(points, str(pivot), recorded_name(points, metric))
        return present(cells, layout, cells.names, pivot_notes(points, str(pivot)))
    points = by_sample(points) if samples else points
    return present(points, layout, ["point", *main_columns(points)])
