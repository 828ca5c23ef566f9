"""Judging results: verdicts against a baseline, and the size from which a variant wins."""

from ckrepo import Action, hookimpl

_COMPARE = f"{__name__}.action:"
_CROSSOVER = f"{__name__}.crossover:"


@hookimpl
def ck_actions() -> list[Action]:
    return [
        Action(
            "compare", _COMPARE + "compare", "experiment", _COMPARE + "show_compare", python_only=("figure", "format")
        ),
        Action("crossover", _CROSSOVER + "crossover", "experiment", _CROSSOVER + "show_crossover"),
        Action(
            "importance", f"{__name__}.importance:importance", "experiment", f"{__name__}.importance:show_importance"
        ),
    ]
