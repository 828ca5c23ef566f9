"""All that exists for the sake of Collective Knowledge (CK): its form of a point, its files and its actions."""

from ckrepo import Action, hookimpl


@hookimpl
def ck_actions() -> list[Action]:
    add, points, get = (f"{__name__}.{file}:" for file in ("add", "points", "get"))
    return [
        Action("add", add + "add", "experiment", add + "show_added"),
        Action("list_points", points + "list_points", "experiment", points + "show_points"),
        Action("load_point", points + "load_point", "experiment", points + "show_point"),
        Action("get", get + "get", "experiment", get + "show_get"),
    ]


@hookimpl
def ck_exporters() -> dict[str, str]:
    return {"ck": f"{__name__}.export:export_repository"}


@hookimpl
def ck_point_files() -> dict[str, str]:
    return {"ckp": f"{__name__}.point_files:CkPointFiles"}


@hookimpl
def ck_program_forms() -> dict[str, str]:
    return {"ck": f"{__name__}.programs:translate"}
