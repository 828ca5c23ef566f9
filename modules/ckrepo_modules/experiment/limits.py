"""An objective with a limit, such as `time_ms if rel_error < 1e-5`, in the words that the user gave it."""

from ckrepo_modules.common.metrics import NO_VALUE


def as_typed(expression: str) -> str:
    return expression.removesuffix(NO_VALUE)


def split_limit(expression: str) -> tuple[str, str]:
    """What is ranked, and the condition. That is empty if there is no limit."""
    if not expression.endswith(NO_VALUE):
        return expression, ""
    ranked, _, condition = as_typed(expression).partition(" if ")
    return ranked, condition
