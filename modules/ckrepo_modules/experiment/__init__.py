"""Experiments: the store of points, and the table that every reader starts from."""

from ckrepo import Action, hookimpl

_LAYOUT = ("shown", "caption", "text")
_SHOW_ROWS = f"{__name__}.actions.layout:show_table"


def _action(
    name: str, file: str, show: str, *, module: str | None = "experiment", hide: tuple[str, ...] = ()
) -> Action:
    place = f"{__name__}.actions.{file}:"
    return Action(name, place + name, module, show=place + show, python_only=hide)


@hookimpl
def ck_modules() -> dict[str, str]:
    return {"experiment": f"{__name__}.kind:ExperimentKind"}


@hookimpl
def ck_actions() -> list[Action]:
    return [
        Action("table", f"{__name__}.actions.table:table", "experiment", _SHOW_ROWS, python_only=_LAYOUT),
        Action("best", f"{__name__}.actions.best:best", "experiment", _SHOW_ROWS, python_only=_LAYOUT),
        _action("stats", "stats", "show_stats", hide=("wrap",)),
        _action("export", "export", "show_export"),
        _action("delete_points", "delete", "show_deleted"),
        _action("compact", "compact", "show_compacted"),
        _action("check", "check", "show_check", module=None),
    ]


@hookimpl
def ck_exporters() -> dict[str, str]:
    return {"csv": f"{__name__}.actions.export:export_csv"}
