"""The plots that suit an experiment, as images inside the page."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ckrepo import CkError
from ckrepo.terminal import say
from ckrepo_modules.common.figures import Picture
from ckrepo_modules.compare.importance import rank_tunables
from ckrepo_modules.compare.series import ranked_axes
from ckrepo_modules.experiment.host_baselines import beside_gpus, without_baselines
from ckrepo_modules.experiment.labels import label_of
from ckrepo_modules.history.timeline import is_history
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import choose_kind, is_search
from ckrepo_modules.plot.marks import axis_label
from ckrepo_modules.plot.picture import draw_chart
from ckrepo_modules.plot.resize import resize
from ckrepo_modules.plot.searches import front_metrics, is_one_workload
from ckrepo_modules.plot.standard_metrics import standard_metrics
from ckrepo_modules.report.contests import Contest

_MOST_DISTRIBUTIONS = 40
_PHONE_INCHES = 3.8
_TITLES = {
    "history": "{} along the commits",
    "pareto": "The Pareto front",
    "winners": "The best configuration at each shape",
    "progress": "{} as the search went",
    "distribution": "{}: every sample",
}


class Image(NamedTuple):
    kind: str
    title: str
    wide: str
    narrow: str


def draw_pictures(chart: Chart, contests: list[Contest]) -> list[Image]:
    """All show the points that are best by the chart's objective."""
    images, follows_commits = [], chart.x == "commit"
    if follows_commits or is_history(chart.history):
        images.append(_image(replace(chart, table=chart.history), "history"))
    chart = replace(chart, x=None if follows_commits else chart.x, ranking=replace(chart.ranking, objective=chart.y))
    if not chart.table.metrics or "ok" not in chart.table.column("status"):
        return images
    is_asked_for = bool(chart.x or chart.by)
    if images and len(chart.table) == 1 and not is_asked_for:  # one bar would add nothing to its history
        return images
    for one, kind, title in _of_search(chart) if is_search(chart.table) and not is_asked_for else _of_sweep(chart):
        try:
            images.append(_image(one, kind, title))
        except CkError as error:
            if is_asked_for:  # else the rest of the report stands without it
                raise
            say(f"the {kind} plot of {one.y} is left out: {error}")
    for extra in (_map_of_tunables(chart, contests), _distribution(chart)):
        with suppress(CkError):  # not every table can give it
            images += [_image(*plan) for plan in extra]
    return images


Plan = tuple[Chart, str, str]  # with a kind, and a title if the kind's own will not do


def _of_sweep(chart: Chart) -> Iterator[Plan]:
    kind = choose_kind(chart)
    for metric in dict.fromkeys([chart.y, *standard_metrics(chart.table)]):
        yield replace(chart, y=metric), kind, ""


def _of_search(chart: Chart) -> Iterator[Plan]:
    table = beside_gpus(without_baselines(chart.table))[0]
    devices = list(dict.fromkeys(table.column("device")))
    if front_metrics(table):
        yield chart, "pareto", ""
    if len(devices) > 1:
        sizes = ranked_axes(table, table.varying(["dataset", *table.parameters]))
        across = replace(chart, table=without_baselines(chart.table), x=sizes[0] if sizes else "device")
        across = replace(across, by=["device", *table.free_of(sizes[:1], sizes)] if sizes else [])
        yield across, choose_kind(across), f"{axis_label(chart.y, table)} of the best on each device"
    for device in devices:
        own = table.filter(name == device for name in table.column("device"))
        if is_one_workload(own):
            title = _TITLES["winners"] + f" on {device}" * (len(devices) > 1)
            yield replace(chart, table=chart.table.take(chart.table.rows_of(own))), "winners", title
    yield chart, "progress", ""


def _map_of_tunables(chart: Chart, contests: list[Contest]) -> Iterator[Plan]:
    table = chart.table
    if contests and len(table.varying(table.tunables)) > 1:
        # Times of different problems, and tunables of different variants, do not belong on one map.
        contest, names = contests[-1], ["variant", *table.problem_columns]
        keys = contest.table.keys(names)
        own = contest.table.filter(key == keys[contest.winner] for key in keys)
        if len(strongest := [one["tunable"] for one in rank_tunables(own, chart.y)]) > 1:
            which = label_of({name: own.column(name)[0] for name in table.varying(names)})
            title = f"{axis_label(chart.y, table)} over {strongest[0]} and {strongest[1]}" + f": {which}" * bool(which)
            yield replace(chart, table=own, x=strongest[0], by=[strongest[1]]), "heatmap", title


def _distribution(chart: Chart) -> Iterator[Plan]:
    table = chart.table
    if not is_search(table) and len(table) <= _MOST_DISTRIBUTIONS and max(table.column("samples")) > 1:
        yield chart, "distribution", ""


def _image(chart: Chart, kind: str, title: str = "") -> Image:
    title = title or _TITLES.get(kind, "{}").format(axis_label(chart.y, chart.table))
    picture = draw_chart(chart, kind, title).picture
    wide = _source(picture)
    resize(picture, _PHONE_INCHES)
    return Image(kind, title, wide, _source(picture))


def _source(picture: Picture) -> str:
    """An SVG in an <img> cannot run a script or load anything."""
    return f"data:image/svg+xml;base64,{b64encode(picture.render('svg')).decode()}"
