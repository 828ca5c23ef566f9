"""A chart's history and its steps. A report both draws and lists them, and they are slow to find."""

from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.history.steps import Step, find_steps
from ckrepo_modules.history.timeline import Timeline, in_history, level_name, timeline_of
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
        steps = [find_steps(one.readings) for one in timeline.series]
        known[chart.y] = Steps(timeline, steps, level_name(table, chart.y))
    return known[chart.y]
