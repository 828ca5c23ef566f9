"""An objective with a limit, such as `time_ms if rel_error < 1e-5`, in the words that the user gave it."""

from ckrepo_modules.common.expressions import parse_expression
from ckrepo_modules.common.metrics import NO_VALUE, Objective
from ckrepo_modules.common.point import Point


def as_typed(expression: str) -> str:
    return expression.removesuffix(NO_VALUE)


def split_limit(expression: str) -> tuple[str, str]:
    """What is ranked, and the condition. That is empty if there is no limit."""
    if not expression.endswith(NO_VALUE):
        return expression, ""
    ranked, _, condition = as_typed(expression).partition(" if ")
    return ranked, condition


def breaks_limit(point: Point, objective: Objective) -> bool:
    """Not so if it only lacks a metric, as in a sweep that did not observe it."""
    if point["status"] != "ok" or not objective.expression.endswith(NO_VALUE):
        return False
    is_known = parse_expression(objective.expression).names <= {*point["params"], *point["metrics"]}
    return is_known and objective.value(point) is None
