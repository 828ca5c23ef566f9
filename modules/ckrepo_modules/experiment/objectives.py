"""What a table is ranked by: what the flags name, or else what its choices were made for."""

from dataclasses import replace

from ckrepo import CkError
from ckrepo_modules.common.metrics import Objective, ObjectiveFlags
from ckrepo_modules.experiment.choices import choice_objective
from ckrepo_modules.experiment.ranking import choices_in
from ckrepo_modules.experiment.table import Table, recorded_name


def objective_of(table: Table, flags: ObjectiveFlags) -> Objective:
    """What the flags name; else what the latest choice was made for; else the time, or the only metrics there are."""
    stored = [choice_objective(choice) for choice, _, _ in choices_in(table)]
    usual = stored[-1].expression if stored else recorded_name(table, "time_ms")
    usual = usual if stored or usual in table.metrics else next(iter(table.metrics), usual)
    expression = recorded_name(table, flags.objective or usual)
    # A slip in a name, or a column of text, is to be told before a direction is asked for.
    first = next((value for value in table.column(expression) if value is not None), None)
    if not flags.direction:
        Objective(expression).cost(first)
    expression = expression if expression.isidentifier() or not table.has(expression) else f"`{expression}`"
    return flags.objective_for(expression, table.declared_metrics, [*table.parameters, *table.tunables], stored)


def choose_objective(table: Table, flags: ObjectiveFlags, metric: str | None) -> Objective:
    """`--metric` is another name for `--objective`."""
    if metric and flags.objective not in (None, metric):
        raise CkError("give --objective or --metric, not both")
    objective = objective_of(table, replace(flags, objective=flags.objective or metric))
    if "ok" in table.column("status") and set(table.column(objective.expression)) == {None}:
        metrics = ", ".join(table.metrics) or "none"
        raise CkError(f"no point has {objective.expression}; the metrics are {metrics}")
    return objective


def objective_name(table: Table, ranking: ObjectiveFlags) -> str:
    """What is drawn when --y is not given. Drawing it needs no direction."""
    return objective_of(table, ObjectiveFlags(objective=ranking.objective, minimize=True)).expression


def split_by_objective(table: Table, flags: ObjectiveFlags) -> dict[Objective, Table]:
    """With no flag, each problem is ranked by what its own latest choice was made for."""
    usual = objective_of(table, flags)
    own = {} if flags.given else {problem: choice_objective(choice) for choice, problem, _ in choices_in(table)}
    if set(own.values()) <= {usual}:
        return {usual: table}
    objectives = [own.get(problem, usual) for problem in table.keys(table.problem_columns)]
    return {one: table.filter(other == one for other in objectives) for one in dict.fromkeys(objectives)}
