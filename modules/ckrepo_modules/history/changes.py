"""`changes`: the steps in a recorded history."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ckrepo import CkError, Target
from ckrepo.errors import VerdictError
from ckrepo.terminal import count_of, format_table
from ckrepo.values import Count, Fraction
from ckrepo_modules.common.metrics import Objective, ObjectiveFlags
from ckrepo_modules.experiment.objectives import choose_objective
from ckrepo_modules.experiment.selection import Selection, require_points, select_table
from ckrepo_modules.history.steps import DEFAULT_THRESHOLD, Step, find_steps, least_visible
from ckrepo_modules.history.timeline import Series, Timeline, in_history, level_name, timeline_of
from ckrepo_modules.repo.commits import subjects_of
from ckrepo_modules.verdict.judge import SLOWER_CODE

SHORT = 10  # digits of a commit's hash


def changes(
    target: Target,
    *,
    selection: Selection,
    ranking: ObjectiveFlags,
    threshold: Fraction = DEFAULT_THRESHOLD,
    last: Count | None = None,
    path: Path = Path(),
) -> dict[str, Any]:
    """Find the commits at which a case became slower or faster. Nothing is measured. The exit status is 3 if slower.

    Args:
        threshold: The smallest change that counts.
        last: Report only changes in this many of the newest commits, as a nightly job would.
        path: A clone of the repository, for the commits' subjects and, where the points do not tell it, their order.
    """
    if not path.is_dir():
        raise CkError(f"no directory {path}")
    chosen = require_points(select_table(target, selection))
    if not (table := in_history(chosen)):
        raise CkError(
            f"no point of {target} was measured at a clean git commit; record some with `run --commits=A..B`, "
            "or with `run --record` in a work tree that has no changes"
        )
    objective = choose_objective(table, ranking, None)
    timeline = timeline_of(table, objective, path)
    first = len(timeline.commits) - (last or len(timeline.commits))
    found = [
        (step, one) for one in timeline.series for step in find_steps(one.readings, threshold) if step.after >= first
    ]
    rows = [
        step_row(step, series, timeline, objective) for step, series in sorted(found, key=lambda pair: pair[0].after)
    ]
    places = {reading.place for one in timeline.series for reading in one.readings}
    subjects = subjects_of(path, (row["commit"] for row in rows))
    result = {
        "rows": [row | {"subject": subjects.get(row["commit"], "")} for row in rows],
        "metric": objective.expression,
        "statistic": level_name(table, objective.expression),
        "threshold": threshold,
        "least_visible": largest_hidden(timeline),
        "commits": len(places),
        "last": len({place for place in places if place >= first}) if first > 0 else None,
        "cases": sum(bool(one.readings) for one in timeline.series),
        "notes": list(step_notes(timeline, rows, len(chosen) - len(table))),
    }
    if slower := {row["commit"] for row in rows if row["verdict"] == "slower"}:
        raise VerdictError(f"slower at {count_of(len(slower), 'commit')}", code=SLOWER_CODE, result=result)
    return result


def step_row(step: Step, series: Series, timeline: Timeline, objective: Objective) -> dict[str, Any]:
    before, commit = timeline.commits[step.before], timeline.commits[step.after]
    ratio = step.old / step.new if objective.maximize else step.new / step.old
    is_numbered = before in timeline.numbers and commit in timeline.numbers
    distance = timeline.numbers[commit] - timeline.numbers[before] if is_numbered else step.after - step.before
    return {
        "commit": commit,
        "ratio": ratio,  # over 1 is worse
        "interval": [ratio * math.exp(reach * step.error) for reach in (-1.96, 1.96)],
        "verdict": "slower" if ratio > 1 else "faster",
        "case": series.label,
        "variant": series.key["variant"],
        "old": step.old,
        "new": step.new,
        "previous": before,
        "sharp": step.is_sharp,
        "unmeasured": max(distance - 1, 0),  # commits between the two, of which any may be the cause
    }


def largest_hidden(timeline: Timeline) -> float:
    """The size up to which a step can go unseen in the noisiest case."""
    return max((least_visible(series.readings) for series in timeline.series), default=0)


def noise_caveats(hidden: float, threshold: float) -> list[str]:
    return [f"the noise can hide steps of under {hidden:.0%}"] if hidden > threshold else []


def step_notes(timeline: Timeline, rows: list[dict[str, Any]], left_out: int) -> Iterator[str]:
    for before, commit, count in dict.fromkeys((row["previous"], row["commit"], row["unmeasured"]) for row in rows):
        if count:
            yield (
                f"{count_of(count, 'commit')} just before {commit[:SHORT]} had no result, and may be the cause; "
                f"see `bisect --good={before[:SHORT]} --bad={commit[:SHORT]}`"
            )
    for commit in dict.fromkeys(row["commit"] for row in rows if not row["sharp"]):
        yield f"the times beside {commit[:SHORT]} are noisy, so its step may belong to a neighbour; `bisect` can tell"
    if failed := {place for series in timeline.series for place in series.failed}:
        yield f"a case failed at {count_of(len(failed), 'commit')}; `table --where=\"status != 'ok'\"` says why"
    if all(len({one.place for one in series.readings}) < 2 for series in timeline.series):
        yield "no case has a result at two commits yet"
    if strays := {commit for series in timeline.series for commit in series.strays}:
        yield f"left out {count_of(len(strays), 'commit')} that the current branch does not have, as after a rebase"
    if any(_is_forked(series, timeline) for series in timeline.series):
        yield "the commits are of several branches, so steps may be false; run this in a work tree of one of them"
    if timeline.is_guessed:
        yield "some commits have the same date or none, so steps may be false or reversed; run this in their work tree"
    if left_out:
        yield f"left out {count_of(left_out, 'point')} from a dirty work tree, a search or a comparison"


def _is_forked(series: Series, timeline: Timeline) -> bool:
    """On one branch, no two commits have the same number."""
    commits = {timeline.commits[one.place] for one in series.readings} & timeline.numbers.keys()
    return len({timeline.numbers[commit] for commit in commits}) < len(commits)


def show_changes(result: dict[str, Any]) -> str:
    name, rows = result["statistic"], result["rows"]
    headings = ["commit", "case", f"old {name}", f"new {name}", "ratio", "verdict", "subject"]
    cells = [
        [row["commit"][:SHORT], *(row[key] for key in ("case", "old", "new", "ratio", "verdict")), row["subject"][:60]]
        for row in rows
    ]
    width = len(headings) - all(not row["subject"] for row in rows)
    table = [format_table(headings[:width], (line[:width] for line in cells)), ""] if rows else []
    span = count_of(result["commits"], "commit")
    span = f"the newest {result['last']} of {span}" if result["last"] is not None else span
    summary = (
        f"{count_of(len(rows), 'step') if rows else 'no step'} of over {result['threshold'] * 100:g}% "
        f"in {span} and {count_of(result['cases'], 'case')}"
    )
    summary = "; ".join([summary, *noise_caveats(result["least_visible"], result["threshold"])])
    return "\n".join([*table, summary, *(f"note: {note}" for note in result["notes"])])
