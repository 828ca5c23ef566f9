"""Other tools' result files, read into experiments."""

from ckrepo import Action, hookimpl

_READERS = {
    "asv": "asv",
    "rocsparse": "rocsparse",
    "nvbench": "nvbench",
    "google-benchmark": "google_benchmark",
    "pytest-benchmark": "pytest_benchmark",
    "hyperfine": "hyperfine",
    "kernel-tuner": "kernel_tuner",
    "t4": "t4",
    "systemml": "systemml",
    "csv": "csv_points",
}


@hookimpl
def ck_actions() -> list[Action]:
    return [Action("import", f"{__name__}.action:import_", "experiment", show=f"{__name__}.action:show")]


@hookimpl
def ck_importers() -> dict[str, str]:
    return {name: f"{__name__}.{module}:IMPORTER" for name, module in _READERS.items()}


@hookimpl
def ck_exporters() -> dict[str, str]:
    return {name: f"{__name__}.{name}_export:export_{name}" for name in ("rocsparse", "t4")}
