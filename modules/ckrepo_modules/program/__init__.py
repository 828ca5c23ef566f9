"""Programs: describing, building, verifying and timing them."""

from ckrepo import Action, hookimpl

_ACTIONS = f"{__name__}.actions"


@hookimpl
def ck_actions() -> list[Action]:
    show_run = f"{_ACTIONS}.showing:show_run"
    return [
        Action("run", f"{_ACTIONS}.run:run", "program", show_run, python_only=("comparison",)),
        Action("compile", f"{_ACTIONS}.compile:compile_", "program", f"{_ACTIONS}.compile:show_compile"),
        Action("add", f"{_ACTIONS}.adding:add_program", "program", "ckrepo_modules.entry.reading:show_path"),
        Action("replay", f"{_ACTIONS}.replay:replay", "experiment", show_run, python_only=("comparison",)),
    ]


@hookimpl
def ck_modules() -> dict[str, str]:
    return {"program": f"{__name__}.kind:ProgramKind"}
