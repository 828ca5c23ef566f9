"""Searches for a program's best configuration, live or on recorded points."""

from ckrepo import Action, hookimpl


@hookimpl
def ck_actions() -> list[Action]:
    show = f"{__name__}.output:show_tuning"
    early = "ckrepo_modules.engine.early_start:start_worker"
    return [
        Action("autotune", f"{__name__}.live.action:autotune", "program", show, prepare=early),
        Action("autotune", f"{__name__}.replay:autotune", "experiment", show),
    ]


@hookimpl
def ck_strategies() -> dict[str, str]:
    return {
        "model": f"{__name__}.model.strategy:model",
        "random": f"{__name__}.blind:random",
        "exhaustive": f"{__name__}.blind:exhaustive",
    }


@hookimpl
def ck_exporters() -> dict[str, str]:
    return {
        "json": f"{__name__}.export.best:export_json",
        "c-header": f"{__name__}.export.best:export_c_header",
        "python": f"{__name__}.export.python_function:export_python",
    }
