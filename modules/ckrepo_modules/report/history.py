"""What a report says of a history: its steps, and what its table needs to agree with them."""

from typing import Any

from ckrepo.terminal import count_of, format_value
from ckrepo_modules.common.levels import floor_of
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.history.changes import SHORT, largest_hidden, noise_caveats, step_notes, step_row
from ckrepo_modules.history.steps import DEFAULT_THRESHOLD
from ckrepo_modules.history.timeline import FLOOR, in_history
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.steps import steps_of


def describe_steps(chart: Chart) -> list[tuple[str, list[str]]]:
    """As `changes` gives them, and then its caveats."""
    (timeline, steps, name), maximizes = steps_of(chart), chart.maximizes_y()
    found = [(step, series) for series, own in zip(timeline.series, steps, strict=True) for step in own]
    found.sort(key=lambda pair: -pair[0].after)
    rows = [step_row(step, series, timeline, Objective(chart.y, bool(maximizes))) for step, series in found]
    lines = [
        f"{row['commit'][:SHORT]}, {row['case']}: {name} from {format_value(row['old'])} to {format_value(row['new'])}"
        f", {row['new'] / row['old'] - 1:+.0%}"
        + ("" if maximizes is None else ", worse" if row["ratio"] > 1 else ", better")
        for row in rows
    ]
    notes = noise_caveats(largest_hidden(timeline), DEFAULT_THRESHOLD)
    notes += step_notes(timeline, rows, len(chart.history) - len(in_history(chart.history)))
    if name == FLOOR:
        notes.insert(0, f"{FLOOR} is the mean of the fastest tenth of the samples; time_ms is their median")
    commits, count = timeline.commits, count_of(len(rows), "step") if rows else "no step"
    span = f"{count_of(len(commits), 'commit')} from {commits[0][:SHORT]} to {commits[-1][:SHORT]}"
    sentence = f"In the {span}, ck-lite finds {count} of over {DEFAULT_THRESHOLD:.0%}"
    return [(sentence + (", newest first:" if rows else "."), lines), *[("Note that:", notes)] * bool(notes)]


def with_every_commit(table: Table, current: Table) -> Table:
    """The `current` rows and those of the history. An earlier commit is a result of its own, and not replaced."""
    return table.take(sorted({*table.rows_of(current), *table.rows_of(in_history(table))}))


def floors(chart: Chart) -> dict[str, list[Any]]:
    """The column of the values that the steps are found in, unless the table has it."""
    if steps_of(chart).name != FLOOR:
        return {}
    samples = (point["status"] == "ok" and point["samples"].get("time_ms") for point in chart.history.points())
    return {FLOOR: [floor_of(times) if times else None for times in samples]}


def in_commit_order(chart: Chart) -> list[int]:
    """The rows along the history, and then the others."""
    places = {commit: place for place, commit in enumerate(steps_of(chart).timeline.commits)}
    commits = chart.history.column("commit")
    return sorted(range(len(commits)), key=lambda row: places.get(commits[row], len(places)))
