"""The built-in plugins. They use the same hooks as an outside package."""

# Every command imports these, so their `__init__.py` files only register things.
PLUGINS = (
    "entry",
    "manual",
    "repo",
    "device",
    "dataset",
    "program",
    "run",
    "runners",
    "backends",
    "experiment",
    "ck",
    "importers",
    "compare",
    "plot",
    "report",
    "autotune",
    "history",
)
