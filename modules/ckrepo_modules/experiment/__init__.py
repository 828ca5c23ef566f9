"""Experiments: the store of points, and the table that every reader starts from."""

from ckrepo import Action, hookimpl

_ACTIONS = f"{__name__}.actions."


@hookimpl
def ck_modules() -> dict[str, str]:
    return {"experiment": f"{__name__}.storage.metadata:ExperimentKind"}


@hookimpl
def ck_actions() -> list[Action]:
    return [
        Action("export", _ACTIONS + "export:export", "experiment", show=_ACTIONS + "export:show_export"),
    ]
