"""What a search left in a table, for plots and the report: a Pareto front, or a rule for many shapes."""

from functools import partial

from ckrepo_modules.common.front import front_objectives, front_of
from ckrepo_modules.common.metrics import Objective, ObjectiveFlags
from ckrepo_modules.experiment.choices import ALL_VARIANTS, choice_objective
from ckrepo_modules.experiment.labels import labelled_groups
from ckrepo_modules.experiment.objectives import objective_of
from ckrepo_modules.experiment.ranking import row_costs
from ckrepo_modules.experiment.rules import check_rule, rules_in_force
from ckrepo_modules.experiment.storage.records import Rule
from ckrepo_modules.experiment.table import Table


def front_metrics(table: Table) -> list[str]:
    """Those of the latest search for a Pareto front."""
    found = (one.get("details", {}).get("pareto") for one in reversed(list(table.distinct_provenances)))
    return next((list(map(str, metrics)) for metrics in found if isinstance(metrics, list)), [])


def find_fronts(
    table: Table, metrics: list[str], flags: ObjectiveFlags, by: list[str]
) -> list[tuple[str, list[int], list[int]]]:
    """For each group of rows that agree in `by`: its label, its rows, and those on its front."""
    objectives = front_objectives(metrics, flags, partial(objective_of, table))
    costs = list(zip(*(row_costs(table, objective) for objective in objectives), strict=True))
    is_quick = table.column("quick").__getitem__
    return [
        (label, rows, front_of({row: costs[row] for row in rows}, is_quick))
        for label, rows in labelled_groups(table, by)
    ]


def has_rule(table: Table) -> bool:
    return any("rule" in choice for choice in table.choices)


def is_one_workload(table: Table) -> bool:
    varying = set(table.varying(table.problem_columns))
    return bool(varying) and varying <= {"dataset", *table.parameters}


def rules_of(table: Table, objective: Objective) -> list[Rule]:
    """Those in force for these problems, device and objective, and among all variants if the table has several."""
    devices, revisions = set(table.column("device")), set(table.column("source_hash"))
    found = [
        choice
        for choice in table.choices
        if "rule" in choice
        and devices & {*choice["device"][:1]}
        and choice["source_hash"] in revisions
        and choice_objective(choice).agrees_with(objective)
    ]
    overall = [choice for choice in found if choice["among"] == ALL_VARIANTS] if table.varying(["variant"]) else []
    points = set(table.column("point"))
    singles = [choice for choice in table.choices if "rule" not in choice and choice["point"] in points]
    rules = [choice["rule"] for choice in rules_in_force([*(overall or found), *singles])]
    for rule in rules:
        check_rule(rule)
    return rules
