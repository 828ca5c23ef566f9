"""table and best."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from ckrepo import CkError, Target
from ckrepo.documents import strict_json
from ckrepo.files import write_atomically
from ckrepo.terminal import count_of, format_table, format_value, say
from ckrepo.values import Count, convert, to_switch
from ckrepo_modules.common.metrics import ObjectiveFlags, find_metric
from ckrepo_modules.experiment.columns import STANDARD_METRICS
from ckrepo_modules.experiment.host_baselines import narrow_with_hosts
from ckrepo_modules.experiment.pivot import pivot_notes, pivot_table
from ckrepo_modules.experiment.ranking import best_rows, group_columns, split_by_objective
from ckrepo_modules.experiment.revisions import latest_revisions
from ckrepo_modules.experiment.samples import by_sample
from ckrepo_modules.experiment.selection import Selection, narrow, newest_runs, select_entries, select_table
from ckrepo_modules.experiment.speedups import SPEEDUP, with_speedup_column, with_speedups
from ckrepo_modules.experiment.table import Table, recorded_name
from ckrepo_modules.experiment.text_tables import format_csv, format_latex, format_markdown

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|.""", re.DOTALL)
_BY_SUFFIX = {".csv": "csv", ".json": "json", ".md": "markdown", ".tex": "latex"}
NO_RESULTS = ("kernel_work_group_size",)  # a limit, which would read as the size that was used
_MOST_METRICS_SHOWN = 6
_MOST_CONSTANTS_SHOWN = 10


def _to_expressions(value: Any) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    if not isinstance(value, str):
        return list(convert(value, list[str], "a list of columns"))
    parts, depth = [""], 0
    for token in _TOKEN.findall(value):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


def _to_switch_or_name(value: Any) -> str | bool:
    try:
        return to_switch(value)
    except ValueError:
        return str(value)


def _to_pivot(value: Any) -> str:
    return "variant" if (name := _to_switch_or_name(value)) is True else name or ""


Expressions = Annotated[list[str], _to_expressions]


@dataclass(frozen=True)
class Layout:
    """
    Args:
        columns: The columns or expressions to show. By default csv and json have all, and the others the main ones.
        sort: The columns or expressions to sort by; a leading - puts the greatest first.
        limit: Show only this many rows.
        format: How to write the rows; by default as the suffix of --file says, or as text.
        file: Write to this file.
        speedup: Add the column speedup: how many times as fast as the baseline, or with --speedup=NAME that variant.
    """

    columns: Expressions | None = None
    sort: Expressions | None = None
    limit: Count | None = None
    format_: Literal["text", "csv", "json", "markdown", "latex"] | None = None
    file: Path | None = None
    speedup: Annotated[str | bool, _to_switch_or_name] = False


def table(
    target: Target,
    *,
    selection: Selection,
    layout: Layout,
    newest: bool = False,
    samples: bool = False,
    pivot: Annotated[str | bool, _to_pivot] = False,
    metric: str | None = None,
) -> dict[str, Any]:
    """Show points, a row for each, failed ones and older runs too.

    Args:
        newest: Keep only the newest run of each case on each device.
        samples: Give a row for each repetition, with raw values.
        pivot: Give a row to each problem, and a column to each variant or, with --pivot=NAME, each value of NAME.
        metric: What the cells of --pivot hold: by default time_ms, or with --speedup that.
    """
    if pivot and samples:
        raise CkError("--pivot shows medians, so it does not go with --samples")
    points = Table.load(select_entries(target, selection.tags))
    points = (narrow_with_hosts if pivot else narrow)(points, selection)
    if layout.speedup and samples:
        raise CkError("--speedup compares medians, so it does not go with --samples")
    points, metric = _with_speedups(points, layout), metric or (SPEEDUP if layout.speedup else "time_ms")
    if newest or pivot:
        points = newest_runs(points)
    if pivot:
        cells = pivot_table(points, str(pivot), recorded_name(points, metric))
        return _present(cells, layout, cells.names, pivot_notes(points, str(pivot)))
    points = by_sample(points) if samples else points
    return _present(points, layout, ["point", *_main_columns(points)])


def best(
    target: Target,
    *,
    selection: Selection,
    layout: Layout,
    ranking: ObjectiveFlags,
    by: Expressions | None = None,
    top: Count = 1,
) -> dict[str, Any]:
    """Show the best point for each problem and device: the recorded choice, or else the best of the newest runs.

    Args:
        by: The columns that tell problems apart; by default the program, the dataset and the problem's parameters.
        top: Show this many points for each.
    """
    points = _with_speedups(newest_runs(select_table(target, selection)), layout)
    rows, objectives, place = [], [], {point: row for row, point in enumerate(points.column("point"))}
    for objective, part in split_by_objective(points, ranking).items():
        objectives.append(objective.expression)
        ids = part.column("point")
        rows += [place[ids[row]] for group in best_rows(part, objective, by=by, top=top) for row in group]
    if not rows:
        raise CkError(f"no point is ok and has {objectives[0]}; see `ck-lite table {target}`")
    if by is None and any(provenance.get("action") in ("ck", "add") for provenance in points.distinct_provenances):
        say("all choices compete, since CK's form does not say which are sizes; --by=NAME gives the best for each")
    problem = group_columns(points, by)
    winners = points.take(rows).sorted_by(problem)
    if computed := [name for name in objectives if not winners.has(name)]:
        winners = winners.with_columns({name: winners.column(name) for name in computed}, [*winners.names, *computed])
    # Whatever the candidates differed in is part of the answer, even if all the winners agree on it.
    chosen = [name for name in points.varying(points.tunables) if name in winners.names]
    main = [*points.varying(problem), "variant", *chosen, *objectives, *_main_columns(winners), "point"]
    return _present(winners, layout, list(dict.fromkeys(main)))


def _with_speedups(points: Table, layout: Layout) -> Table:
    is_named = SPEEDUP in (layout.columns or ()) and not points.has(SPEEDUP)
    if len(points) and (layout.speedup or is_named):
        return with_speedups(points, layout.speedup if isinstance(layout.speedup, str) else None)
    return points


def _main_columns(points: Table) -> list[str]:
    """What tells the rows apart, and what was measured."""
    setting = points.varying(["experiment", "device", "machine", *points.case_columns, *points.tunables])
    if "device" in setting and len(set(points.keys(["device", "machine"]))) == len(set(points.column("device"))):
        setting = [name for name in setting if name != "machine"]
    if len(latest_revisions(points)) < len(points):
        setting.append("source_hash")
    if any(points.column("quick")):
        setting.append("quick")
    numbering = [name for name in ("sample", "process") if name in points.names]
    metrics = [name for name in points.metrics if name in points.names and name not in NO_RESULTS]
    if len(metrics) > _MOST_METRICS_SHOWN:  # CK's points have dozens
        metrics = [
            name for name in metrics if name in STANDARD_METRICS or find_metric(name).direction == "maximize"
        ] or metrics[:_MOST_METRICS_SHOWN]
    message = ["message"] if any(points.column("message")) else []
    return list(dict.fromkeys([*setting, "status", *numbering, *metrics, *message]))


def _present(points: Table, layout: Layout, main: list[str], notes: Sequence[str] = ()) -> dict[str, Any]:
    points = points.sorted_by(layout.sort or [])
    total = len(points)
    if layout.limit and layout.limit < total:
        points = points.take(range(layout.limit))
    names = layout.columns or points.names
    result: dict[str, Any] = {"rows": points.rows(names), "columns": names, "warnings": points.warnings}
    format_ = layout.format_ or (_BY_SUFFIX.get(layout.file.suffix.lower(), "text") if layout.file else None)
    main = (
        with_speedup_column(main, recorded_name(points, "time_ms"))
        if layout.speedup and SPEEDUP in points.names
        else main
    )
    result["shown"] = layout.columns or [name for name in main if (name, format_) != ("point", "latex")]
    result["caption"] = "\n".join([_caption(points, total, result["shown"]), *(f"note: {note}" for note in notes)])
    for note in notes if format_ not in (None, "text") else ():  # the others have no caption
        say(f"note: {note}")
    if format_:
        result["text"] = _render(result, format_)
    if layout.file:
        write_atomically(layout.file, f"{result['text']}\n".encode(errors="backslashreplace"))
        result["file"] = str(layout.file)
    return result


def _caption(points: Table, total: int, shown: list[str]) -> str:
    """The row count, and what all rows share."""
    count = count_of(total, "row") if total == len(points) else f"{len(points):,} of {total:,} rows"
    if not len(points):
        return "no points"
    names = [name for name in ("device", *points.case_columns, *points.tunables) if name not in shown]
    firsts = {name: points.column(name)[0] for name in names if not points.varying([name])}
    shared = [f"{name}={format_value(value)}" for name, value in firsts.items() if value not in (None, "")]
    shared[_MOST_CONSTANTS_SHOWN:] = ["..."] * (len(shared) > _MOST_CONSTANTS_SHOWN)
    return f"{count}, all with {' '.join(shared)}" if shared else count


def _render(result: dict[str, Any], format_: str) -> str:
    if format_ == "json":
        return "[" + ",".join(f"\n  {strict_json(row, indent=None)}" for row in result["rows"]) + "\n]"
    if format_ == "csv":
        return format_csv(
            list(dict.fromkeys(result["columns"])), (list(row.values()) for row in result["rows"])
        ).removesuffix("\n")
    cells = [[row.get(name) for name in result["shown"]] for row in result["rows"]]
    if format_ in ("markdown", "latex"):
        return (format_markdown if format_ == "markdown" else format_latex)(result["shown"], cells)
    return f"{format_table(result['shown'], cells)}\n{result['caption']}" if cells else result["caption"]


def show_table(result: dict[str, Any]) -> str:
    if "file" in result:
        return f"wrote {count_of(len(result['rows']), 'row')} to {result['file']}"
    return result.get("text") or _render(result, "text")
