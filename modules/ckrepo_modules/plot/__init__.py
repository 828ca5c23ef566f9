"""Pictures of an experiment. Each kind of plot is a plugin; `contract.py` says what it gets and returns."""

from ckrepo import Action, hookimpl

_KINDS = ("bar", "speedup", "line", "heatmap", "distribution", "progress", "roofline", "history", "winners", "pareto")


@hookimpl
def ck_actions() -> list[Action]:
    action = f"{__name__}.action:"
    return [Action("plot", action + "plot", "experiment", action + "show_plot", python_only=("figure", "figures"))]


@hookimpl
def ck_plot_kinds() -> dict[str, str]:
    return {kind: f"{__name__}.kinds.{kind}:draw" for kind in _KINDS}
