"""How `table` and `best` show their rows: the columns, the order and the format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from ckrepo.documents import strict_json
from ckrepo.files import write_atomically
from ckrepo.terminal import count_of, format_table, format_value, say
from ckrepo.values import Count, convert, switch_or
from ckrepo_modules.common.metrics import find_metric
from ckrepo_modules.experiment.columns import STANDARD_METRICS
from ckrepo_modules.experiment.revisions import latest_revisions
from ckrepo_modules.experiment.speedups import SPEEDUP, with_speedup_column, with_speedups
from ckrepo_modules.experiment.table import Table, recorded_name
from ckrepo_modules.experiment.text_tables import format_csv, format_latex, format_markdown

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|.""", re.DOTALL)
_BY_SUFFIX = {".csv": "csv", ".json": "json", ".md": "markdown", ".tex": "latex"}
NO_RESULTS = ("kernel_work_group_size",)  # a limit, which would read as the size that was used
_NOT_IN_PAPERS = ("point", "max_abs_diff", "rel_error")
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
    speedup: Annotated[str | bool, switch_or(str)] = False


def with_asked_speedups(points: Table, layout: Layout) -> Table:
    is_named = SPEEDUP in (layout.columns or ()) and not points.has(SPEEDUP)
    if len(points) and (layout.speedup or is_named):
        return with_speedups(points, layout.speedup if isinstance(layout.speedup, str) else None)
    return points


def main_columns(points: Table) -> list[str]:
    """What tells the rows apart, and what was measured."""
    setting = [*points.distinguishing_columns, *points.varying(points.tunables)]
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


def present(
    points: Table, layout: Layout, main: list[str], notes: Sequence[str] = (), objectives: Sequence[str] = ()
) -> dict[str, Any]:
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
    hidden = {*_NOT_IN_PAPERS, *["status"] * (set(points.column("status")) == {"ok"})} if format_ == "latex" else ()
    result["shown"] = layout.columns or [name for name in main if name not in hidden or name in objectives]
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
