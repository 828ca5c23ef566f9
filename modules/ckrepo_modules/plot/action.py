"""The `plot` action."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from ckrepo import CkError, Target
from ckrepo.gc_pause import paused_gc
from ckrepo.terminal import say
from ckrepo.values import switch_or
from ckrepo_modules.common.figures import Picture, picture_format
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.compare.spread import Errors
from ckrepo_modules.experiment.host_baselines import select_points
from ckrepo_modules.experiment.objectives import objective_name
from ckrepo_modules.experiment.selection import Selection, newest_runs
from ckrepo_modules.experiment.table import recorded_name
from ckrepo_modules.history.timeline import is_history
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.data_file import check_replaceable, write_numbers
from ckrepo_modules.plot.picture import draw_chart
from ckrepo_modules.plot.resize import resize
from ckrepo_modules.plot.standard_metrics import FILE_ENDINGS, standard_metrics

_IN_AN_INCH = {None: 1, "in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # TeX's points


def _to_size(value: Any) -> tuple[float, float | None]:
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    found = re.fullmatch(r"(\d+\.?\d*)(?:[x,](\d+\.?\d*))?(in|cm|mm|pt)?", text.lower().replace(" ", ""))
    sides = [float(side) / _IN_AN_INCH[found[3]] for side in found.groups()[:2] if side] if found else []
    if not sides or not all(1.5 <= side <= 40 for side in sides):
        raise CkError(f"--size takes a width and a height of 1.5 to 40 inches, as in 3.5x2.5 or 8.5x6cm, not {text!r}")
    return sides[0], next(iter(sides[1:]), None)


@paused_gc()
def plot(
    target: Target,
    *,
    selection: Selection,
    ranking: ObjectiveFlags,
    kind: str | None = None,
    x: str | None = None,
    y: str | None = None,
    by: list[str] | None = None,
    errors: Errors = "interval",
    log: bool = False,
    linear: bool = False,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    size: Annotated[tuple[float, float | None] | None, _to_size] = None,
    file: Path | None = None,
    data: Annotated[Path | bool, switch_or(Path)] = False,
) -> dict[str, Any]:
    """Draw an experiment. What you leave out is chosen from what varies in it.

    Args:
        kind: bar, speedup, line, heatmap, distribution, progress, roofline, history, winners, pareto, or a plugin's.
        x: The column on the x axis, or an expression such as 'rows*cols'.
        y: The metric or expression to draw, by default the objective. `all` writes BASE_msec, _gflops and _bandwidth.
        by: The columns that tell series apart; in a heat map, its rows.
        errors: The error bars: the median's 95% interval, mean ± standard deviation, the range, or none.
        log: Use a logarithmic axis. It is the default when values span more than a factor of 100.
        linear: Use linear axes.
        title: The heading. `none` leaves it out, and also the notes under the plot, which are then printed.
        xlabel: The label of the x axis.
        ylabel: The label of the y axis.
        size: The width and height in inches, as in 3.5x2.5, or 8.5x6cm; or only the width. Text keeps its size.
        file: The picture to write: .png, .svg or .pdf. The default is the experiment's name with .png.
        data: Also write the plotted numbers as CSV: beside the picture, or with --data=FILE there.
    """
    if log and linear:
        raise CkError("give --log or --linear, not both")
    if file and (file.is_dir() or not file.name):
        raise CkError(f"{file} is a directory; give --file a name such as {file / 'plot.png'}")
    if file and file.suffix:
        picture_format(file)
    history = select_points(target, selection)
    kind = kind or ("history" if x == "commit" or (not x and not by and is_history(history)) else None)
    table = history if kind == "history" else newest_runs(history)
    file = file or Path(table.entries[0].name + ".png")
    file = file if file.suffix else file.with_suffix(".png")
    y = recorded_name(table, y) if y else objective_name(table, ranking)
    chart = Chart(table, history, y, x, by, True if log else False if linear else None, errors, ranking=ranking)
    wanted = {chart.y: ""}
    if y == "all":
        wanted = standard_metrics(table)
        if not wanted:
            raise CkError(f"no point has {' or '.join(FILE_ENDINGS)}; name one metric with --y")
        if absent := [metric for metric, ending in FILE_ENDINGS.items() if ending not in wanted.values()]:
            say(f"no point has {' or '.join(absent)}, so that is not drawn")
    numbers_file = file.with_suffix(".csv") if data is True else data
    if numbers_file and (not numbers_file.name or numbers_file == file):
        raise CkError(f"give --data a file of its own, such as {file.with_suffix('.csv')}")
    for ending in wanted.values() if data is True else ():
        check_replaceable(file.with_name(f"{file.stem}{ending}.csv"))
    drawings = {ending: draw_chart(replace(chart, y=metric), kind, title) for metric, ending in wanted.items()}
    files, data_files = [], []
    for ending, drawing in drawings.items():
        _adjust(drawing.picture, {"xlabel": xlabel, "ylabel": ylabel}, size, bare=title == "none")
        files.append(str(path := file.with_stem(file.stem + ending)))
        drawing.picture.save(path)
        if numbers_file:
            data_files.append(str(path := numbers_file.with_stem(numbers_file.stem + ending)))
            write_numbers(drawing, path)
    first = next(iter(drawings.values()))
    figures = {"figure": first.picture, "figures": [drawing.picture for drawing in drawings.values()]}
    return {"kind": first.kind, "file": files[0], "files": files, "data_files": data_files, **figures}


def _adjust(
    picture: Picture, labels: dict[str, str | None], size: tuple[float, float | None] | None, *, bare: bool
) -> None:
    picture.axes[0].set(**{side: label for side, label in labels.items() if label is not None})
    if bare:
        if notes := picture.get_supxlabel():
            say("for the caption: " + notes.replace("\n", " "))
        for text in picture.texts:
            text.set(text="", in_layout=False)
    if size:
        resize(picture, *size)


def show_plot(result: dict[str, Any]) -> str:
    return "\n".join(f"wrote {file}" for file in [*result["files"], *result["data_files"]])
