"""Datasets: imported matrices and arrays, and seeded generators."""

from ckrepo import Action, hookimpl


@hookimpl
def ck_actions() -> list[Action]:
    return [Action("import", f"{__name__}.action:import_", "dataset", show=f"{__name__}.action:show")]


@hookimpl
def ck_modules() -> dict[str, str]:
    return {"dataset": "ckrepo.entries:EntryKind"}
