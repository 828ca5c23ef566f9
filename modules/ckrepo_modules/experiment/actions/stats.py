"""stats: the heavy hitters that an experiment's points recorded."""

from typing import Any

from ckrepo import CkError, Target
from ckrepo.heavy_hitters import DEFAULT_ROWS, format_heavy_hitters
from ckrepo.settings import load_settings
from ckrepo.terminal import count_of, format_value
from ckrepo.timers import Timers
from ckrepo.values import Count
from ckrepo_modules.common.point import Point, describe_point
from ckrepo_modules.experiment.selection import Selection, match_point, select_table


def stats(
    target: Target,
    *,
    selection: Selection,
    top: Count = DEFAULT_ROWS,
    by: list[str] | None = None,
    point: str | None = None,
    wrap: Count | None = None,
) -> dict[str, Any]:
    """Show where the time of recorded points went. Measured points are summed; each imported table stands alone.

    Args:
        top: The number of rows.
        by: Sum the points that agree in these columns, such as variant.
        point: Show this point alone.
        wrap: The length at which cells wrap.
    """
    table = select_table(target, selection)
    if point:
        ids = table.column("point")
        table = table.take([ids.index(match_point(point, set(ids), table.entries[0]))])
    groups: dict[Any, list[Point]] = {}
    for one, key in zip(table.points(), table.keys(by or []), strict=True):
        if one.get("timers"):
            alone = not by and one["provenance"].get("origin") == "imported"
            groups.setdefault(one["point"] if alone else key, []).append(one)
    if not groups:
        raise CkError(f"no point of {target} has timers; record a run, or import a SystemML table")
    tables = [
        {
            "title": _title(by or [], key, points),
            "points": [one["point"] for one in points],
            "rows": sum_timers(points)[:top],
        }
        for key, points in groups.items()
    ]
    return {"tables": tables, "rows": tables[0]["rows"], "wrap": wrap or load_settings().wrap}


def _title(by: list[str], key: Any, points: list[Point]) -> str:
    if len(points) == 1:
        return f"{format_value(describe_point(points[0]))} (point {points[0]['point']})"
    shared = [f"{name}={format_value(value)}" for name, value in zip(by, key, strict=True)]
    return ", ".join([*shared, f"the sum of {count_of(len(points), 'point')}"])


def sum_timers(points: list[Point]) -> list[Any]:
    timers = Timers()
    if len(points) == 1:  # an imported table can name one instruction twice
        return sorted(points[0]["timers"], key=lambda row: -row["seconds"])
    for point in points:
        timers.merge(point["timers"])
    return timers.rows()


def show_stats(result: dict[str, Any]) -> str:
    return "\n\n".join(
        f"{one['title']}\n{format_heavy_hitters(one['rows'], result['wrap'])}" for one in result["tables"]
    )
