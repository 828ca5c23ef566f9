"""`autotune experiment:EXP`."""

import math
from dataclasses import replace
from typing import Any

from ckrepo import CkError, Target
from ckrepo.errors import VerdictError
from ckrepo_modules.autotune.experience import named_tables
from ckrepo_modules.autotune.flags import USUAL_EVALUATIONS, SearchFlags
from ckrepo_modules.autotune.output import describe_front
from ckrepo_modules.autotune.recorded import RecordedSpace
from ckrepo_modules.common.front import front_of
from ckrepo_modules.experiment.selection import Selection, newest_runs, select_table
from ckrepo_modules.verdict.judge import BROKEN_CODE


def autotune(target: Target, *, search: SearchFlags, selection: Selection) -> dict[str, Any]:
    """Replay a search on recorded points, to try a strategy without the device.

    Nothing is run or recorded. The search uses no earlier results unless --warm-start names some, and stops after 500
    evaluations unless it is exhaustive or given a limit.
    """
    if not len(table := select_table(target, selection)):
        raise CkError(f"there are no points to search; see `ck-lite table {target}`")
    recorded = RecordedSpace(newest_runs(table), search)
    result: dict[str, Any] = {"space_size": recorded.space.size, "best": None, "points": []}
    if search.dry_run:
        return result | {"variants": {name: grid.size for name, grid in recorded.space.grids.items()}}
    experience = recorded.experience(named_tables(search.warm_start or ()))
    objective, sign = recorded.objective, -1 if recorded.objective.maximize else 1
    rows = list(
        recorded.search(replace(search, evaluations=USUAL_EVALUATIONS) if search.unbounded else search, experience)
    )
    points, costs = recorded.table.points(rows), recorded.costs[rows].tolist()
    result |= {"points": points, "objective": objective.expression, "warm_start": [one.label for one in experience]}
    if search.pareto:
        front_costs = dict(enumerate(recorded.front_costs[rows].tolist()))
        front = front_of(front_costs, lambda at: points[at]["provenance"].get("quick", False))
        result |= describe_front([points[at] for at in front], recorded.front_objectives)
    if min(costs, default=math.inf) == math.inf:
        message = f"none of the {len(points):,} points evaluated is ok and has {objective.expression}"
        raise VerdictError(message, code=BROKEN_CODE, result=result)
    at = costs.index(min(costs))
    return result | {
        "best": points[at],
        "best_at": at + 1,
        "value": sign * costs[at],
        "optimum": sign * recorded.optimum,
    }
