"""Programs: what is measured. Their description, their inputs and verification, and the contract of a runner."""

from ckrepo import Action, hookimpl


@hookimpl
def ck_actions() -> list[Action]:
    return [Action("add", f"{__name__}.add:add_program", "program", "ckrepo_modules.entry.queries:show_path")]


@hookimpl
def ck_modules() -> dict[str, str]:
    return {"program": f"{__name__}.kind:ProgramKind"}
