"""The `plot` action."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ckrepo import CkError, Target
from ckrepo.files import write_atomically
from ckrepo.gc_pause import paused_gc
from ckrepo.terminal import say
from ckrepo.values import convert, to_switch
from ckrepo_modules.common.figures import picture_format
from ckrepo_modules.compare.cases import choose_metric, require_points
from ckrepo_modules.compare.spread import Errors
from ckrepo_modules.experiment.ranking import recorded_name
from ckrepo_modules.experiment.selection import Selection, newest_runs, select_table
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.experiment.text_tables import format_csv
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.picture import Drawing, draw_chart

# What --y=all draws, with the endings that rocsparse-bench-plot gives its files.
FILE_ENDINGS = {"time_ms": "_msec", "gflops": "_gflops", "gbps": "_bandwidth"}


@paused_gc()
def plot(
    target: Target,
    *,
    selection: Selection,
    kind: str | None = None,
    x: str | None = None,
    y: str | None = None,
    by: list[str] | None = None,
    errors: Errors = "interval",
    log: bool = False,
    linear: bool = False,
    title: str | None = None,
    file: Path | None = None,
    data: Any = False,
) -> dict[str, Any]:
    """Draw an experiment. What you leave out is chosen from what varies in it.

    Args:
        kind: bar, line, heatmap, distribution, progress, roofline, or a plugin's.
        x: The column along the bottom, or an expression such as 'rows*cols'.
        y: The metric or expression to draw. `all` writes BASE_msec, BASE_gflops and BASE_bandwidth.
        by: The columns that tell series apart; in a heat map, its rows.
        errors: The error bars: the median's 95% interval, mean ± standard deviation, the range, or none.
        log: Use a logarithmic axis. It is the default when values span more than a factor of 100.
        linear: Use linear axes.
        title: The heading.
        file: The picture to write: .png, .svg or .pdf. The default is the experiment's name with .png.
        data: Also write the plotted numbers as CSV: beside the picture, or with --data=FILE there.
    """
    if log and linear:
        raise CkError("give --log or --linear, not both")
    if file and (file.is_dir() or not file.name):
        raise CkError(f"{file} is a directory; give --file a name such as {file / 'plot.png'}")
    if file and file.suffix:
        picture_format(file)
    history = require_points(select_table(target, selection))
    table = newest_runs(history)
    file = file or Path(table.entries[0].name + ".png")
    file = file if file.suffix else file.with_suffix(".png")
    y = recorded_name(table, y) if y else choose_metric(table)
    chart = Chart(table, history, y, x, by, True if log else False if linear else None, errors)
    wanted = {chart.y: ""}
    if y == "all":
        wanted = standard_metrics(table)
        if not wanted:
            raise CkError(f"no point has {' or '.join(FILE_ENDINGS)}; name one metric with --y")
        if absent := [metric for metric, ending in FILE_ENDINGS.items() if ending not in wanted.values()]:
            say(f"no point has {' or '.join(absent)}, so that is not drawn")
    numbers_file = _numbers_file(data, file)
    if numbers_file and _is_switch(data):
        for ending in wanted.values():
            _check_replaceable(numbers_file.with_stem(numbers_file.stem + ending))
    drawings = {ending: draw_chart(replace(chart, y=metric), kind, title) for metric, ending in wanted.items()}
    files, data_files = [], []
    for ending, drawing in drawings.items():
        files.append(str(path := file.with_stem(file.stem + ending)))
        drawing.picture.save(path)
        if numbers_file:
            data_files.append(str(path := numbers_file.with_stem(numbers_file.stem + ending)))
            _write_numbers(drawing, path)
    first = next(iter(drawings.values()))
    figures = {"figure": first.picture, "figures": [drawing.picture for drawing in drawings.values()]}
    return {"kind": first.kind, "file": files[0], "files": files, "data_files": data_files, **figures}


def standard_metrics(table: Table) -> dict[str, str]:
    """Those of time, GFLOP/s and bandwidth that the table has, each with its file's ending."""
    names = {recorded_name(table, metric): ending for metric, ending in FILE_ENDINGS.items()}
    return {name: ending for name, ending in names.items() if name in table.metrics}


def _is_switch(data: Any) -> bool:
    try:
        to_switch(data)
    except ValueError:
        return False
    return True


def _check_replaceable(file: Path) -> None:
    """NAME.csv is often the very file that experiment NAME was imported from."""
    with suppress(FileNotFoundError), file.open("rb") as stream:
        headings = stream.readline(2**16).strip().split(b",")
        if b"point" not in headings or b"timestamp" in headings:
            raise CkError(f"--data would replace {file}, which holds no plot's numbers; name a file with --data=FILE")


def _numbers_file(data: Any, picture: Path) -> Path | None:
    if _is_switch(data):
        return picture.with_suffix(".csv") if to_switch(data) else None
    path: Path = convert(data, Path, "--data")
    if not path.name or path == picture:
        raise CkError(f"give --data a file of its own, such as {picture.with_suffix('.csv')}")
    return path


def _write_numbers(drawing: Drawing, file: Path) -> None:
    rows = list(drawing.numbers)
    headings = list(dict.fromkeys(name for row in rows for name in row))
    text = format_csv(headings, ([row.get(name) for name in headings] for row in rows))
    write_atomically(file, text.encode(), durable=False)


def show_plot(result: dict[str, Any]) -> str:
    return "\n".join(f"wrote {file}" for file in [*result["files"], *result["data_files"]])
