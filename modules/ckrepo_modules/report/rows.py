"""The page's table of points, as JSON. The page builds only the rows in view, so its size hardly matters."""

import math
import shlex
from typing import Any

import msgspec

from ckrepo import timer
from ckrepo.terminal import printable
from ckrepo_modules.common.point import Point, is_failure
from ckrepo_modules.experiment.columns import STANDARD_METRICS
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.plot.action import standard_metrics

_MOST_OTHER_METRICS = 4
_EXACT_IN_JAVASCRIPT = 2**53


def rows_as_json(table: Table) -> str:
    """Safe inside a <script> element. A column of one value has it once."""
    with timer("table for the page"):
        names = [name for name in table.names if not {None, ""}.issuperset(table.column(name))]
        varying, main = set(table.varying(names)), _main_columns(table)
        columns = [
            {
                "name": name,
                "main": name in main,
                "values": _portable(table.column(name)[: None if name in varying else 1]),
            }
            for name in names
        ]
        document = {"count": len(table), "columns": columns, **_details(table)}
        return msgspec.json.encode(document).decode().replace("<", "\\u003c")


def _main_columns(table: Table) -> set[str]:
    """Those that show in the table. The others show when a row is opened."""
    others = table.varying(name for name in table.metrics if name not in STANDARD_METRICS)
    case = table.varying(["experiment", "program", "dataset", "device", *table.parameters, *table.tunables])
    results = [*standard_metrics(table), "time_ms_low", "time_ms_high", *table.varying(["samples"])]
    results += ["quick"] * any(table.column("quick"))
    return {"variant", "status", *case, *results, *(others if len(others) <= _MOST_OTHER_METRICS else others[:1])}


def _portable(values: list[Any]) -> list[Any]:
    """What JSON or JavaScript would change travels as text."""
    kinds = set(map(type, values))
    if kinds <= {str, type(None)} or (kinds in ({int}, {float}) and sum(map(abs, values)) <= _EXACT_IN_JAVASCRIPT):
        return values
    return [
        str(value)
        if (type(value) is float and not math.isfinite(value))
        or (type(value) is int and abs(value) > _EXACT_IN_JAVASCRIPT)
        else value
        for value in values
    ]


def _details(table: Table) -> dict[str, Any]:
    origins, statuses, experiments = (table.column(name) for name in ("origin", "status", "experiment"))
    rows = [row for row in range(len(table)) if origins[row] == "measured" or is_failure(statuses[row])]
    commands, logs = {}, {}
    distinct_logs: dict[str, int] = {}
    for row, point in zip(rows, table.points(rows), strict=True):
        if origins[row] == "measured":
            commands[row] = reproduce(point, experiments[row])
        if log := point.get("log"):
            logs[row] = distinct_logs.setdefault(printable(log), len(distinct_logs))
    return {"commands": commands, "logs": logs, "logTexts": list(distinct_logs)}


def reproduce(point: Point, experiment: str) -> str:
    """Two ways to measure a point again: from its program alone, and from the experiment, with a verdict."""
    provenance = point["provenance"]
    flags = {"variant": point["variant"], "dataset": point.get("dataset") or None, **point["params"]}
    flags |= {"seed": provenance.get("seed"), "cold-cache": "yes" if provenance.get("cold_cache") else None}
    words = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    run = ["ck-lite", "run", f"program:{point.get('program', '')}", *words]
    name = experiment if ":" in experiment else f"experiment:{experiment}"
    return f"{shlex.join(run)}\n{shlex.join(['ck-lite', 'replay', name, '--point=' + point['point']])}"
