"""Registers the plugin's parts by name, so that each is imported only when it is used."""

from ckrepo import Action, hookimpl


@hookimpl
def ck_actions() -> list[Action]:
    return [Action("tally", "ck_example.action:tally", "experiment", show="ck_example.action:show_tally")]


@hookimpl
def ck_runners() -> dict[str, str]:
    return {"sqlite": "ck_example.runner:SqliteRunner", "ufunc": "ck_example.backend:UfuncRunner"}


@hookimpl
def ck_backends() -> dict[str, str]:
    return {"mapped": "ck_example.backend:MappedBackend"}


@hookimpl
def ck_observers() -> dict[str, str]:
    return {"faults": "ck_example.observer:PageFaults"}


@hookimpl
def ck_strategies() -> dict[str, str]:
    return {"climb": "ck_example.strategy:Climb"}


@hookimpl
def ck_importers() -> dict[str, str]:
    return {"bash-time": "ck_example.importer:BASH_TIME"}


@hookimpl
def ck_exporters() -> dict[str, str]:
    return {"shell": "ck_example.exporter:export_shell"}


@hookimpl
def ck_point_files() -> dict[str, str]:
    return {"timing": "ck_example.point_files:TimingFiles"}


@hookimpl
def ck_plot_kinds() -> dict[str, str]:
    return {"ecdf": "ck_example.plot:draw_ecdf"}
