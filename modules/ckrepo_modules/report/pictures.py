"""The plots that suit an experiment, as images inside the page."""

from base64 import b64encode
from contextlib import suppress
from dataclasses import replace

from ckrepo import CkError
from ckrepo.terminal import say
from ckrepo_modules.history.timeline import is_history
from ckrepo_modules.plot.action import standard_metrics
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import choose_kind
from ckrepo_modules.plot.marks import axis_label
from ckrepo_modules.plot.picture import draw_chart

_MOST_DISTRIBUTIONS = 40


def draw_pictures(chart: Chart) -> list[tuple[str, str]]:
    """A description and a source for each. All show the points that are best by the chart's objective."""
    images, follows_commits = [], chart.x == "commit"
    if follows_commits or is_history(chart.history):
        images.append(_image(replace(chart, table=chart.history), "history"))
    return images + _of_newest(replace(chart, x=None) if follows_commits else chart)


def _of_newest(chart: Chart) -> list[tuple[str, str]]:
    newest = chart.table
    if not newest.metrics or "ok" not in newest.column("status"):
        return []
    chart = replace(chart, ranking=replace(chart.ranking, objective=chart.y))
    kind = choose_kind(chart)
    metrics = [chart.y] if kind == "progress" else dict.fromkeys([chart.y, *standard_metrics(newest)])
    images = []
    for metric in metrics:
        try:
            images.append(_image(replace(chart, y=metric), kind))
        except CkError as error:
            if (
                chart.x or chart.by
            ):  # else the user asked for no particular plot, and the rest of the report stands without it
                raise
            say(f"the plot of {metric} is left out: {error}")
    if kind == "progress" or (len(newest) <= _MOST_DISTRIBUTIONS and max(newest.column("samples")) > 1):
        with suppress(CkError):  # an extra, which not every table can give
            images.append(_image(chart, "heatmap" if kind == "progress" else "distribution"))
    return images


def _image(chart: Chart, kind: str) -> tuple[str, str]:
    """An SVG in an <img> cannot run a script or load anything."""
    description = axis_label(chart.y, chart.table) + {"bar": "", "line": ""}.get(kind, f": {kind}")
    svg = draw_chart(chart, kind, description).picture.render("svg")
    return description, f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
