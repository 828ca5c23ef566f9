"""The `report` action."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ckrepo import CkError, Target, timer
from ckrepo.files import write_atomically
from ckrepo.gc_pause import paused_gc
from ckrepo.release import VERSION
from ckrepo.terminal import count_of, format_value
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.compare.cases import select_points
from ckrepo_modules.experiment.revisions import latest_revisions
from ckrepo_modules.experiment.selection import Selection
from ckrepo_modules.plot.action import objective_name
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.report import sections
from ckrepo_modules.report.pictures import draw_pictures
from ckrepo_modules.report.rows import rows_as_json


@paused_gc()
def report(
    target: Target,
    *,
    selection: Selection,
    ranking: ObjectiveFlags,
    file: Path | None = None,
    title: str | None = None,
    x: str | None = None,
    by: list[str] | None = None,
) -> dict[str, Any]:
    """Write one HTML file that opens offline: summary, plots, every point, failures, provenance and heavy hitters.

    Args:
        file: The page to write. The default is the experiment's name with .html.
        title: The heading.
        x: The plots' x axis, as for `plot`.
        by: The columns that tell the plots' series apart.
    """
    if file and file.suffix.lower() not in (".html", ".htm"):
        raise CkError(f"a report is a web page, so {str(file)!r} must end with .html")
    history = select_points(target, selection)
    file = file or Path(history.entries[0].name + ".html")
    current = latest_revisions(history)
    newest, superseded = current.newest()
    superseded += len(history) - len(current)
    context = {
        "title": title or ", ".join(entry.name for entry in history.entries),
        "version": VERSION,
        "facts": sections.summary(history, superseded, selection),
        "best": sections.best(newest, ranking),
        "pictures": draw_pictures(Chart(newest, history, objective_name(newest, ranking), x, by, ranking=ranking)),
        "failures": sections.failures(history),
        "runs": sections.runs(history),
        "hitters": sections.heavy_hitters(history),
        "rows": Markup(rows_as_json(history)),
    }
    with timer("write page"):
        write_atomically(file, _render(context).encode(errors="replace"), durable=False)
    return {"file": str(file), "points": len(history)}


def _render(context: dict[str, Any]) -> str:
    assets = files(__package__)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"cell": format_value}
    own = {name: Markup((assets / f"page.{name}").read_text(encoding="utf-8")) for name in ("css", "js")}
    return environment.from_string((assets / "page.html").read_text(encoding="utf-8")).render(context | own)


def show_report(result: dict[str, Any]) -> str:
    return f"wrote {result['file']} ({count_of(result['points'], 'point')})"
