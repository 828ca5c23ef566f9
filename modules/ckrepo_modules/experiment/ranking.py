"""Which points are best."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ckrepo import CkError
from ckrepo_modules.common.finals import aim_of, is_final, outranked
from ckrepo_modules.common.point import more_is_better
from ckrepo_modules.experiment.table import Table

_SYNONYMS = (("time_ms", "time", "msec"), ("gflops", "Gflops/s", "GFLOP/s"), ("gbps", "bandwidth"))


def recorded_name(table: Table, metric: str) -> str:
    """What this table calls a standard metric: experiments that CK wrote have `Gflops/s` for gflops."""
    names = next((names for names in _SYNONYMS if metric in names), ())
    return next((name for name in (metric, *names) if name in table.metrics), metric)


def problem_columns(table: Table, by: Sequence[str] | None = None) -> list[str]:
    """Points that agree in these solve the same problem on the same device, so they can be ranked."""
    if by is not None:
        return ["device", "machine", *table.conditions, *by]
    return ["program", "device", "machine", "dataset", *table.parameters, *table.conditions]


def best_rows(
    table: Table,
    objective: str = "time_ms",
    *,
    by: Sequence[str] | None = None,
    top: int = 1,
    maximize: bool | None = None,
) -> list[list[int]]:
    """For each problem and device, the rows of its `top` points that are ok, best first.

    A tuning run measures its leaders again at its end. Those points outrank the quick measurements of that run.
    """
    sign = -1 if more_is_better(objective, maximize) else 1
    values, provenances = table.column(objective), table.provenances
    groups: dict[Any, list[int]] = defaultdict(list)
    keys = table.keys(problem_columns(table, by))
    for row, (key, status, value) in enumerate(zip(keys, table.column("status"), values, strict=True)):
        if status == "ok" and value is not None and value == value:  # NaN ranks nowhere
            if not isinstance(value, int | float):
                raise CkError(f"cannot rank by {objective}: it holds {value!r}, which is no number")
            groups[key].append(row)

    any_final = any(map(is_final, dict(zip(map(id, provenances), provenances, strict=True)).values()))

    def ranked(rows: list[int]) -> list[int]:
        if not any_final:
            return sorted(rows, key=values.__getitem__, reverse=sign < 0)[:top]
        beaten = dict(
            zip(rows, outranked([provenances[row] for row in rows], aim_of(objective, maximize)), strict=True)
        )
        return sorted(rows, key=lambda row: (beaten[row], sign * values[row]))[:top]

    return [ranked(rows) for rows in groups.values()]
