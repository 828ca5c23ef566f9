"""One HTML file about an experiment, to send to a colleague."""

from ckrepo import Action, hookimpl


@hookimpl
def ck_actions() -> list[Action]:
    action = f"{__name__}.action:"
    return [Action("report", action + "report", "experiment", action + "show_report")]
