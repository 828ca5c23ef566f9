"""An objective with a limit, such as `time_ms if rel_error < 1e-5`. It has no value where the limit is broken."""

import re
from contextlib import suppress
from functools import lru_cache

from ckrepo_modules.common.expressions import Expression, ExpressionError, parse_expression

NO_VALUE = " else None"  # makes an expression of it


@lru_cache(maxsize=256)
def split_limit(objective: str) -> tuple[str, str]:
    """What is ranked, and the condition. That is empty if there is no limit."""
    parts = re.split(r"\sif\b", objective, maxsplit=1)
    with suppress(ExpressionError):  # it has its `else`, or is the name of a column
        if parts[1:] and parse_expression(objective + NO_VALUE):
            return parts[0].strip(), parts[1].strip()
    return objective, ""


def has_limit(objective: str) -> bool:
    return bool(split_limit(objective)[1])


def parse_objective(objective: str) -> Expression:
    return parse_expression(objective + NO_VALUE if has_limit(objective) else objective)
