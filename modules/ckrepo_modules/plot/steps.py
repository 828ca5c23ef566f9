"""A chart's history and its steps. A report both draws and lists them, and they are slow to find."""

from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.history.steps import Step, find_steps
from ckrepo_modules.history.timeline import Series, in_history, timeline_of
from ckrepo_modules.plot.contract import Chart


class Steps(NamedTuple):
    commits: list[str]
    series: list[Series]
    steps: list[list[Step]]  # for each series
    are_floors: bool  # whether the values are means of the fastest tenth of samples, in place of medians


_found: WeakKeyDictionary[Table, dict[str, Steps]] = WeakKeyDictionary()


def steps_of(chart: Chart) -> Steps:
    known = _found.setdefault(chart.history, {})
    if chart.y not in known:
        commits, _, series = timeline_of(table := in_history(chart.history), Objective(chart.y), Path())
        are_floors = chart.y == "time_ms" and max(table.column("samples")) > 1
        known[chart.y] = Steps(commits, series, [find_steps(one.readings) for one in series], are_floors)
    return known[chart.y]
