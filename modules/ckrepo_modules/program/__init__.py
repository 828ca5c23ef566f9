"""Programs: what is measured. Their description, their inputs and verification, and the contract of a runner."""

from ckrepo import Action, hookimpl


@hookimpl
def ck_actions() -> list[Action]:
    show = "ckrepo_modules.entry.queries:show_path"
    return [
        Action("add", f"{__name__}.add:add_program", "program", show),
        Action("convert", f"{__name__}.convert:convert", "program", show),
    ]


@hookimpl
def ck_modules() -> dict[str, str]:
    return {"program": f"{__name__}.kind:ProgramKind"}
