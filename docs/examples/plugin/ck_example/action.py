"""An action: `ck-lite tally experiment:EXP --by=variant`."""

from collections import Counter
from typing import Any

from ckrepo import Target, timer
from ckrepo.terminal import format_table
from ckrepo_modules.experiment.selection import Selection, select_table


def tally(target: Target, *, by: str = "status", selection: Selection) -> dict[str, Any]:
    """Count an experiment's points.

    Args:
        by: The column, or an expression, whose values are counted.
    """
    table = select_table(target, selection)
    with timer("count points"):
        return {"counts": dict(Counter(map(str, table.column(by))))}


def show_tally(result: dict[str, Any]) -> str:
    return format_table(("value", "points"), result["counts"].items())
