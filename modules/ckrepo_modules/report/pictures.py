"""The plots that suit an experiment, as images inside the page."""

from base64 import b64encode
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ckrepo import CkError
from ckrepo.terminal import say
from ckrepo_modules.compare.cases import choose_metric
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.plot.action import standard_metrics
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import choose_kind
from ckrepo_modules.plot.marks import axis_label
from ckrepo_modules.plot.picture import draw_chart

_MOST_DISTRIBUTIONS = 40


class Image(NamedTuple):
    description: str
    source: str


def draw_pictures(newest: Table, history: Table, x: str | None, by: list[str] | None) -> list[Image]:
    if not newest.metrics or "ok" not in newest.column("status"):
        return []
    chart = Chart(newest, history, choose_metric(newest), x, by)
    kind = choose_kind(chart)
    metrics = [chart.y] if kind == "progress" else list(standard_metrics(newest)) or [chart.y]
    images = []
    for metric in metrics:
        try:
            images.append(_image(replace(chart, y=metric), kind))
        except CkError as error:
            if x or by:  # else the user asked for no particular plot, and the rest of the report stands without it
                raise
            say(f"the plot of {metric} is left out: {error}")
    if kind == "progress" or (len(newest) <= _MOST_DISTRIBUTIONS and max(newest.column("samples")) > 1):
        with suppress(CkError):  # an extra, which not every table can give
            images.append(_image(chart, "heatmap" if kind == "progress" else "distribution"))
    return images


def _image(chart: Chart, kind: str) -> Image:
    """An SVG in an <img> cannot run a script or load anything."""
    description = axis_label(chart.y) + {"bar": "", "line": ""}.get(kind, f": {kind}")
    svg = draw_chart(chart, kind, description).picture.render("svg")
    return Image(description, f"data:image/svg+xml;base64,{b64encode(svg).decode()}")
