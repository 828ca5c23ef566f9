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
from ckrepo_modules.compare.importance import describe_rest
from ckrepo_modules.experiment.host_baselines import select_points
from ckrepo_modules.experiment.objectives import objective_name
from ckrepo_modules.experiment.revisions import latest_revisions
from ckrepo_modules.experiment.selection import Selection
from ckrepo_modules.history.timeline import is_history
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.report import sections
from ckrepo_modules.report.contests import ROLES, find_contests
from ckrepo_modules.report.failures import describe_causes, group_failures
from ckrepo_modules.report.findings import describe_contests
from ckrepo_modules.report.history import floors, in_commit_order, with_every_commit
from ckrepo_modules.report.marks import MEANINGS, mark_rows
from ckrepo_modules.report.pictures import draw_pictures
from ckrepo_modules.report.rows import rows_as_json
from ckrepo_modules.report.statements import make_statements

_MOST_CAUSES = 50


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
    """Write one HTML file that opens offline: the conclusion, plots, every point, failures and provenance.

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
    chart = Chart(newest, history, objective_name(newest, ranking), x, by, ranking=ranking)
    contests, failures = find_contests(newest, current, ranking), group_failures(history)
    objectives = dict.fromkeys([chart.y, *(contest.objective.expression for contest in contests)])
    results, order, counted = {name: history.column(name) for name in objectives}, None, newest
    if apart := ["commit"] * is_history(history):
        contests = [contest for contest in contests if "runner-up" in contest.rivals]  # else the steps say it all
        results, order, current = floors(chart) | results, in_commit_order(chart), with_every_commit(history, current)
        counted, superseded = current.newest(apart)
    superseded += len(history) - len(current)
    findings, marks = describe_contests(contests, newest), mark_rows(history, current, counted, contests, apart)
    used = {mark for own in set(marks) for mark in own.split(", ")}
    context = {
        "title": title or ", ".join(entry.name for entry in history.entries),
        "version": VERSION,
        "has_results": "ok" in newest.column("status"),
        "statements": make_statements(chart),
        "findings": findings,
        "more_findings": len(contests) - len(findings),
        "roles": [role for role in ROLES if any(one.has(role) for one in findings)],
        "facts": sections.summary(history, superseded, selection),
        "objective": chart.y,
        "shares": sections.shares(newest, chart.y, contests),
        "pictures": draw_pictures(chart, contests),
        "meanings": {mark: meaning for mark, meaning in MEANINGS.items() if mark in used},
        "causes": describe_causes(history, failures[:_MOST_CAUSES], marks),
        "more_causes": len(failures[_MOST_CAUSES:]),
        "runs": sections.runs(history),
        "hitters": sections.heavy_hitters(history),
        "rows": Markup(rows_as_json(history, results, marks, failures, order)),
    }
    with timer("write page"):
        write_atomically(file, _render(context).encode(errors="replace"), durable=False)
    return {"file": str(file), "points": len(history)}


def _render(context: dict[str, Any]) -> str:
    assets = files(__package__)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"cell": format_value, "rest": describe_rest}
    html, css, *js = ((assets / name).read_text("utf-8") for name in ("page.html", "page.css", "filter.js", "page.js"))
    return environment.from_string(html).render(context, css=Markup(css), js=Markup("\n".join(js)))


def show_report(result: dict[str, Any]) -> str:
    return f"wrote {result['file']} ({count_of(result['points'], 'point')})"
