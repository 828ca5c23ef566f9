"""The table with a column for each variant, or for each value of some other column."""

from typing import Any

from ckrepo import CkError
from ckrepo.terminal import format_value
from ckrepo_modules.experiment.caveats import tied_notes, unswept_notes
from ckrepo_modules.experiment.host_baselines import beside_gpus
from ckrepo_modules.experiment.table import Table

MAX_PIVOT_COLUMNS = 1000


def pivot_table(table: Table, across: str, metric: str) -> Table:
    """`table` has each case once. A cell shows the metric, or the status of a point that is not ok."""
    table = table if across == "device" else beside_gpus(table)[0]
    heads, statuses, values = table.column(across), table.column("status"), table.column(metric)
    if len(set(heads)) > MAX_PIVOT_COLUMNS:
        raise CkError(f"--pivot={across} gives {len(set(heads)):,} columns, and the limit is {MAX_PIVOT_COLUMNS:,}")
    down = _row_columns(table, across)
    first_rows: dict[Any, int] = {}
    cells: dict[Any, dict[Any, Any]] = {}
    for row, key in enumerate(table.keys(down)):
        first_rows.setdefault(key, row)
        cells.setdefault(heads[row], {})[key] = values[row] if statuses[row] == "ok" else statuses[row]
    columns = {}
    for head, by_key in cells.items():
        plain = isinstance(head, str) and head and not table.has(head)
        name = head if plain else f"{across}={head if isinstance(head, float) else format_value(head)}"
        columns[name] = [by_key.get(key) for key in first_rows]
    # What went into the headings or cells has no one value in a row.
    spread = {name: [None] * len(first_rows) for name in table.varying(table.names) if name not in down}
    return table.take(first_rows.values()).with_columns(spread | columns, [*down, *columns]).sorted_by(down)


def pivot_notes(table: Table, across: str) -> list[str]:
    """What differs between the cells, beyond what the rows and headings tell."""
    table, hosts = (table, []) if across == "device" else beside_gpus(table)
    names = ["device", "program", "dataset", *table.conditions]
    names += [] if across in table.parameters else table.parameters
    names += [] if table.varying(["device"]) else ["machine"]
    shown = [across, *_row_columns(table, across)]
    return [*tied_notes(table, across, names), *unswept_notes(table, shown), *hosts]


def _row_columns(table: Table, across: str) -> list[str]:
    """Those that are needed to tell apart the points of one column. One that only follows `across` is not."""
    return table.free_of([across], table.distinguishing_columns)
