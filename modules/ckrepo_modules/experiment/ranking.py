"""The one ranking of a table's rows: the winner of the standing choice first, and the others by their value."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from ckrepo_modules.common.limits import parse_objective
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import can_win
from ckrepo_modules.experiment.choices import ALL_VARIANTS, standing_choice
from ckrepo_modules.experiment.host_baselines import baseline_rows
from ckrepo_modules.experiment.storage.records import Choice
from ckrepo_modules.experiment.table import Table, recorded_name

Key = tuple[Any, ...]


def row_costs(table: Table, objective: Objective) -> list[float]:
    """Less is better, and the cost of a row that cannot win is infinite."""
    eligible = map(cache(can_win), table.column("status"), table.column("message"))
    pairs, cost = zip(eligible, table.column(objective.expression), strict=True), objective.cost
    costs = [cost(value) if is_eligible else math.inf for is_eligible, value in pairs]
    for row in untimed_rows(table, objective):
        costs[row] = math.inf
    return costs


def untimed_rows(table: Table, objective: Objective) -> list[int]:
    """Other tools write a time of 0 for what failed or was too short for their clock. It is no result to rank by."""
    times, expression = table.column(time := recorded_name(table, "time_ms")), objective.expression
    if 0 not in times or {time, "time_ms"}.isdisjoint(
        [expression] if table.has(expression) else parse_objective(expression).names
    ):
        return []
    rows = enumerate(zip(times, table.keys(["status", "origin"]), strict=True))
    return [row for row, (value, (status, origin)) in rows if value == 0 and status == "ok" and origin != "measured"]


def rank(table: Table, objective: Objective) -> Callable[[int], Key]:
    """A sort key for rows, least for the best. Its first item is infinite for a row that is not ok or has no value."""
    costs = row_costs(table, objective)
    promoted: dict[int, Key] = {}
    for row, rivals, among in _winners(table, objective):
        if costs[row] < math.inf:  # it goes just before the best of those that it was chosen from
            place = min(map(costs.__getitem__, rivals)), -2 if among == ALL_VARIANTS else -1
            promoted[row] = min(place, promoted.get(row, place))
    return lambda row: promoted.get(row) or (costs[row], 0)


def best_rows(table: Table, objective: Objective, *, by: Sequence[str] | None = None, top: int = 1) -> list[list[int]]:
    """For each problem and device, the rows of its `top` points that are ok, best first."""
    key, groups = rank(table, objective), defaultdict(list)
    for row, problem in enumerate(table.keys(group_columns(table, by))):
        if key(row)[0] < math.inf:
            groups[problem].append(row)
    is_baseline = baseline_rows(table)
    return [_winner_first(sorted(rows, key=key), is_baseline)[:top] for rows in groups.values()]


def _winner_first(ranked: list[int], is_baseline: list[bool]) -> list[int]:
    """A baseline is there to be compared with, and `run` never takes it, so it wins only where nothing else works."""
    at = next((at for at, row in enumerate(ranked) if not is_baseline[row]), 0)
    return [ranked[at], *ranked[:at], *ranked[at + 1 :]]


def group_columns(table: Table, by: Sequence[str] | None) -> list[str]:
    return table.problem_columns if by is None else ["device", "machine", *table.conditions, *by]


def _configurations(table: Table) -> list[str]:
    return ["variant", *table.tunables]


def choices_in(table: Table) -> Iterator[tuple[Choice, Key, Key]]:
    """The choices for the table's problems and revisions, each with the problem and configuration of its winner."""
    # Whether a sweep of format 1 met the default is not known here, so its points rank by value alone.
    choices = [one for one in table.choices if not one.get("inferred") or one["variant"] in one["measured"]]
    if not choices:
        return
    rows = {point: row for row, point in enumerate(table.whole.column("point"))}
    choices = [choice for choice in choices if choice["point"] in rows and "rule" not in choice]
    winners = table.whole.take(rows[choice["point"]] for choice in choices)
    columns = table.problem_columns
    present = set(table.keys([*columns, "source_hash"]))
    for choice, problem, configuration in zip(
        choices, winners.keys(columns), winners.keys(_configurations(table)), strict=True
    ):
        if (*problem, choice["source_hash"]) in present:
            yield choice, problem, configuration


def _winners(table: Table, objective: Objective) -> Iterator[tuple[int, list[int], str]]:
    """For each standing choice: its winner's row, the rows that it was chosen from, and its `among`."""
    scopes: dict[tuple[Key, str], list[Choice]] = defaultdict(list)
    configurations = {}
    for choice, problem, configuration in choices_in(table):
        scopes[problem, choice["among"]].append(choice)
        configurations[choice["point"]] = configuration
    if not scopes:
        return
    rivals, own = defaultdict(list), table.keys(_configurations(table))
    for row, problem in enumerate(table.keys(table.problem_columns)):
        rivals[problem, ALL_VARIANTS].append(row)
        rivals[problem, own[row][0]].append(row)
    for scope, choices in scopes.items():
        if (standing := standing_choice(choices, objective)) and standing["value"] is not None:
            winners = [row for row in rivals[scope] if own[row] == configurations[standing["point"]]]
            yield from ((row, rivals[scope], scope[1]) for row in winners[-1:])


def best_first(table: Table, objective: Objective) -> list[int]:
    """All rows by the one ranking. Of those without a result, a failure comes before one that was skipped."""
    # A choice is for the device that did the work, wherever a host's rows have been placed.
    devices = [provenance.get("device", {}).get("name") for provenance in table.provenances]
    rows = sorted(range(len(table)), key=[status == "skipped" for status in table.column("status")].__getitem__)
    return sorted(rows, key=rank(table.with_columns({"device": devices}, table.names), objective))


def first_rows(keys: Sequence[Any], rows: Iterable[int]) -> dict[Any, int]:
    """For each key, the first of `rows` that has it."""
    return {keys[row]: row for row in reversed(list(rows))}
