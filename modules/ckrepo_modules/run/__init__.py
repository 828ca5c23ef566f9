"""The actions that measure what the user names: `run`, `compile` and `replay`; and `choose`."""

from ckrepo import Action, hookimpl


@hookimpl
def ck_actions() -> list[Action]:
    show_run = f"{__name__}.output:show_run"
    hidden = ("comparison", "cases", "results", "figure", "format")
    early = "ckrepo_modules.engine.early_start:start_worker"
    return [
        Action("run", f"{__name__}.action:run", "program", show_run, python_only=hidden, prepare=early),
        Action("choose", f"{__name__}.choose:choose", "program", f"{__name__}.choose:show_choose"),
        Action("compile", f"{__name__}.compile:compile_", "program", f"{__name__}.compile:show_compile"),
        Action("replay", f"{__name__}.replay:replay", "experiment", show_run, python_only=("comparison",)),
    ]


@hookimpl
def ck_observers() -> dict[str, str]:
    return {"energy": "ckrepo_modules.engine.energy:EnergyObserver"}
