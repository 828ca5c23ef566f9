"""best: the winner of each problem."""

from typing import Any

from ckrepo import CkError, Target
from ckrepo.terminal import say
from ckrepo.values import Count
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.experiment.actions.layout import Expressions, Layout, main_columns, present, with_asked_speedups
from ckrepo_modules.experiment.ranking import best_rows, group_columns, split_by_objective
from ckrepo_modules.experiment.selection import Selection, newest_runs, select_table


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
    main = [*points.varying(problem), "variant", *chosen, *objectives, *main_columns(winners), "point"]
    return present(winners, layout, list(dict.fromkeys(main)))
