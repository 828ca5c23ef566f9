"""Names for cases, and the metric that is used when none is asked for."""

from collections.abc import Mapping
from typing import Any

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.experiment.ranking import recorded_name
from ckrepo_modules.experiment.table import Table

IDENTITY = ("variant", "program", "device", "machine", "experiment")  # what is being timed, as opposed to on what


def label_of(key: Mapping[str, Any]) -> str:
    """Such as `tiled n=1024 BM=64`."""
    words = (
        str(value) if name in IDENTITY or name == "dataset" else f"{name}={value}"
        for name, value in key.items()
        if value is not None and value != ""
    )
    return " ".join(words)


def choose_metric(table: Table, wanted: str | None = None) -> str:
    if not wanted:
        return next(iter(table.metrics), "time_ms")
    if (name := recorded_name(table, wanted)) not in table.metrics:
        raise CkError(f"no point has the metric {wanted!r}{suggest(wanted, table.metrics)}")
    return name


def require_points(table: Table) -> Table:
    if not len(table):
        names = ", ".join(map(str, table.entries))
        raise CkError(f"no points of {names} are chosen; `ck-lite table` shows what it holds")
    return table
