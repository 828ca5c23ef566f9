"""What an experiment remembers: its revisions, its commits, and where the speed changed."""

from ckrepo import Action, hookimpl


def _action(name: str, file: str, module: str | None = "experiment") -> Action:
    place = f"{__name__}.{file}:"
    return Action(name, place + name, module, f"{place}show_{name}")


@hookimpl
def ck_actions() -> list[Action]:
    return [
        _action("revisions", "revisions"),
        _action("checkout", "revisions"),
        _action("changes", "changes"),
        _action("bisect", "bisect", "program"),
        Action("time", f"{__name__}.timing:time", show=f"{__name__}.timing:show_time", words="commands"),
    ]
