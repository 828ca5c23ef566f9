"""An experiment's points as series along commits, in git's order."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from ckrepo_modules.common.levels import Level, level_of
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import Point, is_failure, is_history_point
from ckrepo_modules.experiment.labels import label_of
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.history.steps import Reading
from ckrepo_modules.repo.commits import current_branch, in_git_order

FLOOR = "fastest_tenth_ms"  # what commits are told apart by, in place of the median
_DEVIATIONS_IN_INTERVAL = 4


class Series(NamedTuple):
    """One case on one machine."""

    label: str
    key: dict[str, Any]
    readings: list[Reading]  # in the order recorded
    failed: list[int]  # the places of the commits at which it never worked
    strays: set[str]  # commits that are left out, as they are of another branch or were rewritten


class Timeline(NamedTuple):
    commits: list[str]  # a commit's place is its index
    numbers: dict[str, int]  # along first parents, where known
    series: list[Series]
    is_guessed: bool  # whether some commits could not be put in order


def in_history(table: Table) -> Table:
    return table.filter(map(is_history_point, table.provenances)) if table.has("commit") else table.take([])


def is_history(table: Table) -> bool:
    """Whether some case was measured at three commits, or at two in one run."""
    if not table.has("commit") or not table.varying(["commit"]) or not (table := in_history(table)):
        return False
    commits, runs = table.column("commit"), table.column("run_id")
    counts = (
        (len({commits[row] for row in rows}), len({runs[row] for row in rows})) for rows in _groups(table).values()
    )
    return any(commit_count > min(run_count, 2) for commit_count, run_count in counts)


def _groups(table: Table) -> dict[tuple[tuple[str, Any], ...], list[int]]:
    """Machines that made one run each count as one, since a CI service gives every night another."""
    runs = defaultdict(set)
    for machine, run in table.keys(["machine", "run_id"]):
        runs[machine].add(run)
    machines = [machine if len(runs[machine]) > 1 else None for machine in table.column("machine")]
    table = table.with_columns({"machine": machines}, table.names)
    names = list(dict.fromkeys(["variant", *table.varying([*table.case_columns, "device", "machine"])]))
    groups = defaultdict(list)
    for row, key in enumerate(table.keys(names)):
        groups[tuple(zip(names, key, strict=True))].append(row)
    return groups


def timeline_of(table: Table, objective: Objective, repository: Path) -> Timeline:
    """`table` is from `in_history`."""
    names, values, points = table.column("commit"), table.column(objective.expression), table.points()
    places: dict[str, dict[str, Any]] = {}
    for commit, provenance in zip(names, table.provenances, strict=True):
        places[commit] = places.get(commit, {}) | provenance.get("history", {})
    numbers = {commit: place["number"] for commit, place in places.items() if "number" in place}
    groups, branch = _groups(table), {commit: at for at, commit in enumerate(current_branch(repository))}
    strays = {key: _strays({names[row] for row in rows}, numbers, branch) for key, rows in groups.items()}
    groups = {key: [row for row in rows if names[row] not in strays[key]] for key, rows in groups.items()}
    kept = {names[row] for rows in groups.values() for row in rows}
    commits, is_guessed = _in_order({commit: place for commit, place in places.items() if commit in kept}, repository)
    place_of, series = {commit: place for place, commit in enumerate(commits)}, []
    for key, rows in groups.items():
        readings = [
            Reading(
                place_of[names[row]], *level, run=provenance.get("run_id", ""), source=provenance.get("source_hash")
            )
            for row in rows
            if (level := _level(points[row], objective.expression, values[row]))
            for provenance in [points[row]["provenance"]]
        ]
        failed = {place_of[names[row]] for row in rows if is_failure(points[row]["status"])}
        failed -= {one.place for one in readings}
        series.append(Series(label_of(dict(key)), dict(key), readings, sorted(failed), strays[key]))
    return Timeline(commits, numbers, series, is_guessed)


def _strays(commits: set[str], numbers: dict[str, int], branch: dict[str, int]) -> set[str]:
    """Those that are not on the branch, if they would alternate with those that are. Later ones only continue it."""
    numbered = commits & numbers.keys()
    if (newest := max(numbered & branch.keys(), key=numbers.__getitem__, default=None)) is None:
        return set()
    first = numbers[newest] - branch[newest]  # a shallow clone cannot tell what came before its first commit
    others = {commit for commit in numbered - branch.keys() if numbers[commit] >= first}
    return others if any(numbers[commit] <= numbers[newest] for commit in others) else set()


def _in_order(places: dict[str, dict[str, Any]], repository: Path) -> tuple[list[str], bool]:
    """By their numbers. Shallow clones and imports have none: then git is asked, and failing that their dates tell."""
    if all("number" in place for place in places.values()):
        return sorted(places, key=lambda commit: (places[commit]["number"], places[commit].get("date", 0))), False
    if commits := in_git_order(repository, list(places)):
        return commits, False
    dates = {commit: (place.get("date", 0), place.get("number", 0)) for commit, place in places.items()}
    return sorted(dates, key=dates.__getitem__), len(set(dates.values())) < len(dates)


def level_name(table: Table, metric: str) -> str:
    """What the readings of this metric are called."""
    return FLOOR if metric == "time_ms" and max(table.column("samples"), default=0) > 1 else metric


def _level(point: Point, metric: str, value: Any) -> Level | None:
    if point["status"] != "ok" or not isinstance(value, int | float) or not 0 < value < math.inf:
        return None
    if metric == "time_ms" and (times := point["samples"].get(metric)):
        return level_of(times)
    bounds = point.get("intervals", {}).get(metric, [])
    is_bounded = len(bounds) == 2 and 0 < bounds[0] <= bounds[1] < math.inf
    return Level(math.log(value), math.log(bounds[1] / bounds[0]) / _DEVIATIONS_IN_INTERVAL if is_bounded else 0)
