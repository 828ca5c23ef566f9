"""ck-lite about itself: help, version, plugins and shell completion."""

from ckrepo import Action, hookimpl


@hookimpl
def ck_actions() -> list[Action]:
    return [
        Action("help", f"{__name__}.help:help_", show=lambda result: result["text"]),
        Action("version", f"{__name__}.help:show_version", show=lambda result: f"ck-lite {result['version_str']}"),
        Action("list", f"{__name__}.plugins:list_modules", "module", f"{__name__}.plugins:show_modules", ("ls",)),
        Action("completion", f"{__name__}.completion:completion", show=lambda result: result["text"]),
    ]


@hookimpl
def ck_modules() -> dict[str, str]:
    return {"module": "ckrepo.entries:EntryKind"}
