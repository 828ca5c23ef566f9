"""What an experiment remembers: its revisions, its commits, and where the speed changed."""

from typing import Any

from ckrepo import Action, hookimpl


def _action(name: str, file: str, module: str | None = "experiment", **keys: Any) -> Action:
    place = f"{__name__}.{file}:"
    return Action(name, place + name, module, f"{place}show_{name}", **keys)


@hookimpl
def ck_actions() -> list[Action]:
    return [
        _action("revisions", "revisions"),
        _action("checkout", "revisions"),
        _action("changes", "changes"),
        _action("bisect", "bisect", "program", prepare="ckrepo_modules.engine.early_start:start_worker"),
        _action("time", "timing", None, words="commands"),
    ]
