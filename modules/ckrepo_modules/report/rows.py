"""The page's table of points, as JSON. The page builds only the rows in view, so its size hardly matters."""

import math
from functools import cache
from typing import Any

import msgspec

from ckrepo import timer
from ckrepo.terminal import printable
from ckrepo_modules.common.point import is_failure
from ckrepo_modules.experiment.actions.layout import NO_RESULTS
from ckrepo_modules.experiment.columns import STANDARD_METRICS, Columns
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.plot.standard_metrics import standard_metrics
from ckrepo_modules.report.commands import address_of, reproduce

_MOST_OTHER_METRICS = 4
_EXACT_IN_JAVASCRIPT = 2**53


def rows_as_json(
    table: Table, results: Columns, marks: list[str], failures: list[list[int]], order: list[int] | None
) -> str:
    """Safe inside a <script> element. A column of one value has it once.

    The `results` are shown first. `failures` has the rows of each cause, and `order` any other than the recorded one.
    """
    with timer("table for the page"):
        mark, cause = (f"{name}_" if table.has(name) else name for name in ("mark", "cause"))
        numbers = {row: number for number, rows in enumerate(failures, 1) for row in rows}
        added: Columns = {**results, mark: marks, cause: list(map(numbers.get, range(len(table))))}
        table = table.with_columns(added, list(dict.fromkeys([*table.names, *added])))
        main = dict.fromkeys(_main_columns(table, list(results), mark))
        names = [
            name for name in {**main, **dict.fromkeys(table.names)} if not {None, ""}.issuperset(table.column(name))
        ]
        varying = set(table.varying(names))
        columns = [
            {
                "name": name,
                "main": name in main,
                "values": _portable(table.column(name)[: None if name in varying else 1]),
            }
            for name in names
        ]
        document = {
            "count": len(table),
            "order": order,
            "columns": columns,
            "marks": mark,
            "causes": cause,
            **_details(table),
        }
        return msgspec.json.encode(document).decode().replace("<", "\\u003c")


def _main_columns(table: Table, objectives: list[str], mark: str) -> list[str]:
    """Those that show in the table, with the results first. The others show when a row is opened."""
    others = table.varying(name for name in table.metrics if name not in (*STANDARD_METRICS, *NO_RESULTS))
    others = others if len(others) <= _MOST_OTHER_METRICS else others[:1]
    case = ["variant", "commit", "experiment", "program", "dataset", "device", *table.parameters]
    spread = ["time_ms_low", "time_ms_high", *table.varying(["samples"])]
    results = [*objectives, *standard_metrics(table), *others]
    named, tuned = table.varying(filter(table.has, case)), table.varying(table.tunables)
    return [*results, *(named if named or tuned else ["variant"]), "status", mark, *tuned, *spread]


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
    commands, logs, address = {}, {}, cache(address_of)
    distinct_logs: dict[str, int] = {}
    for row, point in zip(rows, table.points(rows), strict=True):
        if origins[row] == "measured":
            commands[row] = reproduce(address(point.get("program", "")), point, experiments[row])
        if log := point.get("log"):
            logs[row] = distinct_logs.setdefault(printable(log), len(distinct_logs))
    return {"commands": commands, "logs": logs, "logTexts": list(distinct_logs)}
