"""Experiments: the store of points, and the table that every reader starts from."""

from ckrepo import Action, hookimpl

_LAYOUT = ("shown", "caption", "text")


def _action(
    name: str, file: str, show: str, *, module: str | None = "experiment", hide: tuple[str, ...] = ()
) -> Action:
    place = f"{__name__}.actions.{file}:"
    return Action(name, place + name, module, show=place + show, python_only=hide)


@hookimpl
def ck_modules() -> dict[str, str]:
    return {"experiment": f"{__name__}.storage.metadata:ExperimentKind"}


@hookimpl
def ck_actions() -> list[Action]:
    return [
        _action("table", "table", "show_table", hide=_LAYOUT),
        _action("best", "table", "show_table", hide=_LAYOUT),
        _action("stats", "stats", "show_stats", hide=("wrap",)),
        _action("export", "export", "show_export"),
        _action("delete_points", "delete", "show_deleted"),
        _action("compact", "delete", "show_compacted"),
        _action("check", "check", "show_check", module=None),
    ]


@hookimpl
def ck_exporters() -> dict[str, str]:
    return {"csv": f"{__name__}.actions.export:export_csv"}
