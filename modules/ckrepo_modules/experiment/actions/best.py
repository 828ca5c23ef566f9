"""best: the winner of each problem."""

from typing import Any

from ckrepo import CkError, Target
from ckrepo.terminal import count_of, say
from ckrepo.values import Count
from ckrepo_modules.common.metrics import Objective, ObjectiveFlags
from ckrepo_modules.experiment.actions.layout import Expressions, Layout, main_columns, present, with_asked_speedups
from ckrepo_modules.experiment.host_baselines import baseline_rows
from ckrepo_modules.experiment.objectives import split_by_objective
from ckrepo_modules.experiment.ranking import (
    best_rows,
    first_rows,
    group_columns,
    row_costs,
    untimed_rows,
)
from ckrepo_modules.experiment.selection import Selection, newest_runs, select_table
from ckrepo_modules.experiment.table import Table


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
    points = with_asked_speedups(newest_runs(select_table(target, selection)), layout)
    rows, objectives = [], []
    for objective, part in split_by_objective(points, ranking).items():
        objectives.append(objective.expression)
        groups, places = best_rows(part, objective, by=by, top=top), points.rows_of(part)
        rows += [places[row] for group in groups for row in group]
        if untimed := untimed_rows(part, objective):
            say(f"left out {count_of(len(untimed), 'point')} with a time of 0; `table` shows all")
        if beaten := _behind_baseline(part, objective, by, [group[0] for group in groups]):
            say(f"the baseline is better on {count_of(beaten, 'problem')}; --speedup says by how much")
    if not rows:
        raise CkError(f"no ok point has {objectives[0]}; see `ck-lite table {target}`")
    if by is None and any(provenance.get("action") in ("ck", "add") for provenance in points.distinct_provenances):
        say("all choices compete, since CK's form does not say which are sizes; --by=NAME gives the best for each")
    problem = group_columns(points, by)
    winners = points.take(rows).sorted_by(problem)
    if computed := {name: winners.column(name) for name in objectives if not winners.has(name)}:
        winners = winners.with_columns(computed, [*winners.names, *computed])
    # Whatever the candidates differed in is part of the answer, even if all the winners agree on it.
    chosen = [name for name in points.varying(points.tunables) if name in winners.names]
    main = [*points.varying(problem), "variant", *chosen, *objectives, *main_columns(winners), "point"]
    return present(winners, layout, list(dict.fromkeys(main)), objectives=objectives)


def _behind_baseline(table: Table, objective: Objective, by: list[str] | None, winners: list[int]) -> int:
    """How many of the winners have a worse value than a baseline in their group."""
    if not (baselines := [row for row, is_baseline in enumerate(baseline_rows(table)) if is_baseline]):
        return 0
    costs, groups = row_costs(table, objective), table.keys(group_columns(table, by))
    least = first_rows(groups, sorted(baselines, key=costs.__getitem__))
    return sum(costs[least.get(groups[row], row)] < costs[row] for row in winners)
