"""Judging results: verdicts against a baseline, and the size from which a variant wins."""

from ckrepo import Action, hookimpl

_COMPARE = f"{__name__}.action:"
_CROSSOVER = f"{__name__}.crossover:"
_IMPORTANCE = f"{__name__}.importance:"


@hookimpl
def ck_actions() -> list[Action]:
    compare = Action("compare", _COMPARE + "compare", "experiment", _COMPARE + "show_compare")
    return [
        compare._replace(python_only=("figure", "format"), second_name="baseline"),
        Action("crossover", _CROSSOVER + "crossover", "experiment", _CROSSOVER + "show_crossover"),
        Action("importance", _IMPORTANCE + "importance", "experiment", _IMPORTANCE + "show_importance"),
    ]
