"""An objective with a limit, such as `time_ms if rel_error < 1e-5`: as the user types it, and as an expression."""

import re
from contextlib import suppress

from ckrepo_modules.common.expressions import ExpressionError, parse_expression

_NO_VALUE = " else None"  # ends an objective that has a limit; users leave it out


def as_expression(typed: str) -> str:
    if re.search(r"\sif\s", typed):
        with suppress(ExpressionError):  # it has its `else`, or is the name of a column
            return parse_expression(typed.strip() + _NO_VALUE).text
    return typed


def as_typed(expression: str) -> str:
    return expression.removesuffix(_NO_VALUE)


def has_limit(expression: str) -> bool:
    return expression.endswith(_NO_VALUE)


def split_limit(expression: str) -> tuple[str, str]:
    """What is ranked, and the condition. That is empty if there is no limit."""
    if not has_limit(expression):
        return expression, ""
    ranked, _, condition = as_typed(expression).partition(" if ")
    return ranked, condition
