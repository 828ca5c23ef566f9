"""For each problem: the winner, and the baseline, default and runner-up that it is set against."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

from ckrepo_modules.common.metrics import Objective, ObjectiveFlags
from ckrepo_modules.compare.series import in_order
from ckrepo_modules.experiment.columns import parameter_column
from ckrepo_modules.experiment.host_baselines import baseline_rows, beside_gpus
from ckrepo_modules.experiment.ranking import rank, row_costs, split_by_objective
from ckrepo_modules.experiment.storage.records import Choice
from ckrepo_modules.experiment.table import Table

ROLES = ("baseline", "default", "runner-up")


class Contest(NamedTuple):
    """The rows of one problem on one device."""

    table: Table
    objective: Objective
    winner: int
    rivals: dict[str, int]  # role -> row
    is_chosen: bool  # the winner is that of a stored choice, not only the best value
    is_overall: bool  # that choice was among all variants
    luckier: list[int]  # quick trials whose values are better than the winner's

    @property
    def rows(self) -> list[int]:
        return [self.winner, *self.rivals.values()]


def find_contests(table: Table, ranking: ObjectiveFlags) -> list[Contest]:
    """`table` has each case once. A problem with one configuration has no contest, unless it is the only problem."""
    problems = set(beside_gpus(table)[0].keys(table.problem_columns))
    if not table.metrics or 1 < len(problems) == len(table):  # nothing to rank, so no direction is needed
        return []
    flags = ranking if len(table) > 1 else ObjectiveFlags(objective=ranking.objective, minimize=True)
    return [
        contest
        for objective, part in split_by_objective(table, flags).items()
        for contest in _contests(part, objective)
        if contest.rivals or len(problems) == 1
    ]


def _contests(table: Table, objective: Objective) -> list[Contest]:
    places, quick = list(map(rank(table, objective), range(len(table)))), table.column("quick")
    is_baseline, costs = baseline_rows(table), row_costs(table, objective) if any(quick) else []
    problems, members = beside_gpus(table)[0].keys(table.problem_columns), defaultdict(list)
    for row in sorted(range(len(table)), key=places.__getitem__):
        members[problems[row]].append(row)
    ids, choices = table.column("point"), defaultdict(list)
    for choice in sorted(table.choices, key=lambda one: (not one["among"], one["order"])):
        choices[choice["point"]].append(choice)
    orders = [{value: at for at, value in enumerate(in_order(column))} for column in zip(*problems, strict=True)]

    def place(problem: tuple[Any, ...]) -> list[int]:
        return list(map(dict.__getitem__, orders, problem))

    contests = []
    for rows in map(members.__getitem__, sorted(members, key=place)):
        baselines = [row for row in rows if is_baseline[row]]
        good = [row for row in rows if places[row][0] < math.inf]
        if not (ranked := [row for row in good if not is_baseline[row]] or good):
            continue
        winner, *others = ranked
        # The leaders were measured again because a quick trial can be lucky.
        others = [row for row in others if quick[winner] or not quick[row]] or others
        own = [choice for row in ranked for choice in choices.get(ids[row], ())]
        roles = zip(ROLES, (baselines, _defaults(table, rows, choices.get(ids[winner]) or own), others), strict=True)
        rivals = {role: found[0] for role, found in roles if found}
        luckier = [row for row in ranked if quick[row] and costs[row] < costs[winner]]
        promotion = places[winner][1]
        contests.append(Contest(table, objective, winner, rivals, promotion < 0, promotion < -1, luckier))
    return contests


def _defaults(table: Table, rows: list[int], choices: list[Choice]) -> list[int]:
    """Only a choice tells what the default was."""
    for choice in reversed(choices):
        if default := choice.get("reach", {}).get("default"):
            wanted = {parameter_column(name): value for name, value in default["tunables"].items()}
            wanted["variant"] = default["variant"]
            columns = [(table.column(name), value) for name, value in wanted.items() if table.has(name)]
            return [row for row in rows if all(column[row] == value for column, value in columns)]
    return []
