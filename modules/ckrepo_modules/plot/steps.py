"""A chart's history and its steps. A report both draws and lists them, and they are slow to find."""

from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.history.steps import Step, find_steps
from ckrepo_modules.history.timeline import FLOOR, Timeline, in_history, timeline_of
from ckrepo_modules.plot.contract import Chart


class Steps(NamedTuple):
    timeline: Timeline
    steps: list[list[Step]]  # for each series
    name: str  # of the values


_found: WeakKeyDictionary[Table, dict[str, Steps]] = WeakKeyDictionary()


def steps_of(chart: Chart) -> Steps:
    known = _found.setdefault(chart.history, {})
    if chart.y not in known:
        timeline = timeline_of(table := in_history(chart.history), Objective(chart.y), Path())
        name = FLOOR if chart.y == "time_ms" and max(table.column("samples")) > 1 else chart.y
        known[chart.y] = Steps(timeline, [find_steps(one.readings) for one in timeline.series], name)
    return known[chart.y]
