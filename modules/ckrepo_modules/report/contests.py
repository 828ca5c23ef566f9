"""For each problem: the winner, and the baseline, default and runner-up that it is set against."""

import math
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from ckrepo_modules.common.metrics import Objective, ObjectiveFlags
from ckrepo_modules.compare.series import in_order
from ckrepo_modules.experiment.columns import parameter_column
from ckrepo_modules.experiment.host_baselines import baseline_rows, beside_gpus
from ckrepo_modules.experiment.objectives import split_by_objective
from ckrepo_modules.experiment.ranking import rank, row_costs
from ckrepo_modules.experiment.storage.records import Choice
from ckrepo_modules.experiment.table import Table, group_rows

CHOSEN, BEST, MEASURED = "chosen", "best", "measured"
ROLES = ("baseline", "default", "runner-up")


class Contest(NamedTuple):
    """The rows of one problem on one device."""

    table: Table
    objective: Objective
    winner: int
    rivals: dict[str, int]  # role -> row
    is_chosen: bool  # the winner is that of a stored choice, not only the best value
    is_overall: bool  # that choice was among all variants
    luckier: list[float]  # the values of quick trials that are better than the winner's, best first

    @property
    def rows(self) -> list[int]:
        return [self.winner, *self.rivals.values()]

    @property
    def outcome(self) -> str:
        """What the winner is called. With no rival it is not the best of anything."""
        return CHOSEN if self.is_chosen else BEST if set(self.rows) != {self.winner} else MEASURED


def find_contests(table: Table, current: Table, ranking: ObjectiveFlags) -> list[Contest]:
    """`table` has each case once, and `current` its earlier runs too.

    A problem with one configuration has no contest, unless it is the only problem.
    """
    count = len(set(beside_gpus(table)[0].keys(table.problem_columns)))
    if not table.metrics or 1 < count == len(table):  # nothing to rank, so no direction is needed
        return []
    flags = ranking if len(table) > 1 else ObjectiveFlags(objective=ranking.objective, minimize=True)
    trials = current.filter(current.column("quick"))
    return [
        contest
        for objective, part in split_by_objective(table, flags).items()
        for contest in _contests(part, trials, objective)
        if contest.rivals not in ({}, {"baseline": contest.winner}) or count == 1
    ]


def _contests(table: Table, trials: Table, objective: Objective) -> Iterator[Contest]:
    places, quick = list(map(rank(table, objective), range(len(table)))), table.column("quick")
    is_baseline, ids, values = baseline_rows(table), table.column("point"), table.column(objective.expression)
    beside, choices = beside_gpus(table)[0], defaultdict(list)
    for choice in sorted(table.choices, key=lambda one: not one["among"]):
        choices[choice["point"]].append(choice)
    names, tried = beside.varying(table.problem_columns), defaultdict(list)
    keys = beside_gpus(trials)[0].keys(names)
    for problem, cost, value in zip(
        keys, row_costs(trials, objective), trials.column(objective.expression), strict=True
    ):
        tried[problem].append((cost, value))
    members = group_rows(beside, names)
    orders = [{value: at for at, value in enumerate(in_order(column))} for column in zip(*members, strict=True)]
    for problem in sorted(members, key=lambda problem: list(map(dict.__getitem__, orders, problem))):
        rows = sorted(members[problem], key=places.__getitem__)
        baselines = [row for row in rows if is_baseline[row]]
        good = [row for row in rows if places[row][0] < math.inf]
        if not (ranked := [row for row in good if not is_baseline[row]] or good if baselines else good):
            continue
        winner, *others = ranked
        rivals, luckier = {"baseline": baselines[0]} if baselines else {}, []
        if choices:
            own = choices.get(ids[winner]) or [choice for row in ranked for choice in choices.get(ids[row], ())]
            if defaults := _defaults(table, rows, own):
                rivals["default"] = defaults[0]
        if problem in tried:  # the leaders were measured again because a quick trial can be lucky
            least = objective.cost(values[winner])
            luckier = [value for cost, value in sorted(tried[problem], key=itemgetter(0)) if cost < least]
            others = [row for row in others if not quick[row] or objective.cost(values[row]) >= least]
        if others:
            rivals["runner-up"] = others[0]
        promotion = places[winner][1]
        yield Contest(table, objective, winner, rivals, promotion < 0, promotion < -1, luckier)


def _defaults(table: Table, rows: list[int], choices: list[Choice]) -> list[int]:
    """Only a choice tells what the default was."""
    for choice in reversed(choices):
        if default := choice.get("reach", {}).get("default"):
            wanted = {parameter_column(name): value for name, value in default["tunables"].items()}
            wanted["variant"] = default["variant"]
            columns = [(table.column(name), value) for name, value in wanted.items() if table.has(name)]
            return [row for row in rows if all(column[row] == value for column, value in columns)]
    return []
