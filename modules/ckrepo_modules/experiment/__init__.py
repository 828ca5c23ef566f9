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
        _action("add", "adding", "show_added"),
        _action("table", "tabulating", "show_table", hide=_LAYOUT),
        _action("best", "tabulating", "show_table", hide=_LAYOUT),
        _action("stats", "timings", "show_stats", hide=("wrap",)),
        _action("list_points", "ck_points", "show_points"),
        _action("load_point", "ck_points", "show_point"),
        _action("get", "getting", "show_get"),
        _action("export", "export", "show_export"),
        _action("delete_points", "tidying", "show_deleted"),
        _action("compact", "tidying", "show_compacted"),
        _action("check", "checking", "show_check", module=None),
    ]
