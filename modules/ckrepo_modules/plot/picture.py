"""From a chart and a kind's name to a finished picture."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ckrepo import CkError, timer
from ckrepo.errors import suggest
from ckrepo.registry import registry
from ckrepo_modules.common.figures import Picture, new_picture, set_heading
from ckrepo_modules.common.limits import split_limit
from ckrepo_modules.common.point import UNNAMED_VARIANT
from ckrepo_modules.experiment.caveats import tied_notes, unswept_notes
from ckrepo_modules.experiment.host_baselines import beside_gpus, without_baselines
from ckrepo_modules.experiment.labels import IDENTITY, label_of
from ckrepo_modules.experiment.revisions import revision_notes
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.plot.contract import Chart, PlotKind
from ckrepo_modules.plot.layout import choose_kind, is_search

_MOST_CONSTANTS = 6
_OF_SEARCHES = ("progress", "pareto", "winners", "heatmap")


class DrawnChart(NamedTuple):
    picture: Picture
    kind: str
    numbers: Iterable[Mapping[str, Any]]


def draw_chart(chart: Chart, kind: str | None = None, title: str | None = None) -> DrawnChart:
    revisions = [] if kind == "history" else revision_notes(chart.history)
    if (kind := kind or choose_kind(chart)) in _OF_SEARCHES and is_search(chart.table):
        chart = replace(chart, table=without_baselines(chart.table), history=without_baselines(chart.history))
    beside, hosts = beside_gpus(chart.table)
    chart = replace(chart, captions=hosts)
    table, shown = chart.table, [chart.x or "", *(chart.by or ())]
    statuses = Counter(table.column("status"))
    if statuses["ok"] and all(value is None for value in table.column(chart.y)):
        if limit := split_limit(chart.y)[1]:
            raise CkError(f"no point has {limit}; loosen the limit")
        raise CkError(f"no point has {chart.y}{suggest(chart.y, table.metrics)}")
    with timer("draw plot"), new_picture() as (picture, axes):
        draw: PlotKind = registry().find_provided("ck_plot_kinds", kind, "plot kind")
        numbers = draw(axes, chart)
        if undrawn := [f"{count:,} {status}" for status, count in statuses.items() if status != "ok"]:
            chart.captions.append(f"not drawn as results: {', '.join(undrawn)}")
        tied = [] if "device" in shown else tied_notes(beside, "variant", ["device"])
        captions = [*_constants(table), *revisions, *chart.captions, *tied, *unswept_notes(table, shown)]
        set_heading(axes, _title(beside if table.varying(["device"]) else table) if title is None else title, captions)
    return DrawnChart(picture, kind, numbers or ())


def _title(table: Table) -> str:
    names, devices = ", ".join(entry.name for entry in table.entries), set(table.column("device"))
    return f"{names} on {device}" if len(devices) == 1 and (device := devices.pop()) else names


def _constants(table: Table) -> list[str]:
    """What all points share, which no axis or legend tells."""
    names = ["program", "variant", "dataset", *table.parameters, *table.conditions]
    shared = {name: table.column(name)[0] for name in names if not table.varying([name])}
    shared = {name: value for name, value in shared.items() if (name, value) != ("variant", UNNAMED_VARIANT)}
    if len(shared) > _MOST_CONSTANTS + 3:
        shared = {name: value for name, value in shared.items() if name in IDENTITY}
    return [label] if (label := label_of(shared)) else []
