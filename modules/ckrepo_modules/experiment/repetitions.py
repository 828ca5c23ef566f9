"""Rows of one imported file that measure one case once each are its repetitions, and count as one point."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import median
from typing import Any

from ckrepo_modules.common.point import Point
from ckrepo_modules.common.statistics import median_interval
from ckrepo_modules.experiment.columns import Columns, take

REPETITIONS = "`repetitions"  # for a pooled row: the columns that it came from, and its rows there
_RATES = frozenset({"gflops", "gbps"})


def find_repetitions(columns: Columns, cases: Sequence[Hashable], newest: Iterable[int]) -> list[list[int]]:
    """For each of the newest rows, the rows that count with it. A case that failed once in the file has failed."""
    origins, statuses, samples = (columns[name] for name in ("origin", "status", "samples"))
    runs = list(zip(columns["run_id"], columns["driver"], columns["device_type"], strict=True))
    by_run = defaultdict(list)
    for row, origin in enumerate(origins):
        if origin == "imported":
            by_run[cases[row], runs[row]].append(row)
    groups = []
    for last in newest:
        rows = by_run.get((cases[last], runs[last]), ())
        failed = [row for row in rows if statuses[row] not in ("ok", "skipped")]
        singles = [row for row in rows if samples[row] == 1]
        groups.append(failed[-1:] or (singles if singles and samples[last] <= 1 else [last]))
    return groups


def pool_rows(columns: Columns, groups: list[list[int]], metrics: Sequence[str]) -> Columns:
    """One row for each group. It keeps the id of the group's last point."""
    pooled = take(columns, [rows[-1] for rows in groups])
    sources: list[Any] = pooled.setdefault(REPETITIONS, [None] * len(groups))
    for position, rows in enumerate(groups):
        if len(rows) == 1:
            continue
        for name in metrics:
            if values := [value for row in rows if isinstance(value := columns[name][row], int | float)]:
                pooled[name][position] = median(values)
                if name == "time_ms" and (interval := median_interval(values)):
                    pooled["time_ms_low"][position], pooled["time_ms_high"][position] = interval
        for name in _RATES.intersection(metrics) if "time_ms" in metrics else ():
            pairs = [(columns[name][row], columns["time_ms"][row]) for row in rows]
            pooled[name][position] = _rate(pairs, pooled["time_ms"][position]) or pooled[name][position]
        pooled["samples"][position] = len(rows)
        pooled["processes"][position] = None  # only the whole points tell
        sources[position] = columns, rows
    return pooled


def _rate(pairs: Iterable[tuple[Any, Any]], time: float | None) -> float | None:
    """The rate at this time, from (rate, time) of each repetition. The median of the rates would belong to another."""
    works = [rate * own for rate, own in pairs if rate and own]
    return median(works) / time if works and time else None


def pool_points(points: list[Point]) -> Point:
    samples: dict[str, list[float]] = defaultdict(list)
    for point in points:
        for name, values in point["samples"].items():
            samples[name] += values
    pooled = points[-1].copy()
    pooled["samples"] = dict(samples)
    pooled["metrics"] = pooled["metrics"] | {name: median(values) for name, values in samples.items() if values}
    for name in _RATES.intersection(pooled["metrics"]):
        pairs = [(point["metrics"].get(name), point["metrics"].get("time_ms")) for point in points]
        pooled["metrics"][name] = _rate(pairs, pooled["metrics"].get("time_ms")) or pooled["metrics"][name]
    pooled.pop("processes", None)
    if all("processes" in point for point in points):  # else the file does not say, so they count as one process
        pooled["processes"] = [process for point in points for process in point["processes"]]
    return pooled
