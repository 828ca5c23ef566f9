"""What two points say about their ratio of times: the test that suits their samples, and its interval."""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from ckrepo_modules.common.point import RATES, Point
from ckrepo_modules.common.statistics import point_interval, process_medians
from ckrepo_modules.compare.significance import Shift, mann_whitney, sign_test, t_test

_FEWEST_PAIRED_PROCESSES = 3


class Evidence(NamedTuple):
    ratio: float | None  # new time / old time
    interval: tuple[float, float] | None = None
    p: float | None = None  # None: there was no test, and the interval stands in for one
    method: str = ""
    lack: str = ""  # why there is no interval


def weigh(new: Point, old: Point, metric: str, *, interleaved: bool) -> Evidence:
    if metric in RATES:  # more is better, so the old rate over the new is the ratio of times
        new, old = old, new
    if metric not in new["metrics"] or metric not in old["metrics"]:
        return Evidence(None, lack=f"no {metric} was recorded")
    values = new["metrics"][metric], old["metrics"][metric]
    if not (0 < values[0] < math.inf and 0 < values[1] < math.inf):
        ratio = 0.0 if values[0] == 0 < values[1] else None
        return Evidence(ratio, lack=f"{metric} is {next(v for v in values if not 0 < v < math.inf):g}")
    ratio = values[0] / values[1]
    new_logs, old_logs = _logs(new, metric), _logs(old, metric)
    if len(new_logs) < 2 or len(old_logs) < 2:
        return _from_summaries(new, old, metric, ratio)
    if interleaved and (paired := _paired(new_logs, old_logs, new.get("processes"), old.get("processes"))):
        return paired
    new_units, old_units = _units(new_logs, new.get("processes")), _units(old_logs, old.get("processes"))
    several = has_processes(new) and has_processes(old)
    shift = mann_whitney(new_units, old_units)
    if shift.interval and not interleaved and all(map(_is_measured, (new, old))):
        drift = _drift(new_units, old_units)
        shift = Shift(shift.p, (shift.interval[0] - drift, shift.interval[1] + drift))
    lack = f"too few {'processes' if several else 'samples'} ({len(new_units)} and {len(old_units)})"
    return _evidence(ratio, shift, "processes" if several else "samples", lack)


def has_processes(point: Point) -> bool:
    return len(set(point.get("processes") or ())) > 1


def _is_measured(point: Point) -> bool:
    return point.get("provenance", {}).get("origin") == "measured"


def _logs(point: Point, metric: str) -> list[float]:
    """A sample of 0, from a coarse clock, ranks below all others."""
    return [math.log(sample) if sample > 0 else -100.0 for sample in point["samples"].get(metric, ())]


def _units(logs: list[float], processes: Sequence[int] | None) -> list[float]:
    """The values that count as independent: samples of one process resemble each other."""
    several = processes and len(processes) == len(logs) and len(set(processes)) > 1
    return process_medians(logs, processes) if processes and several else logs


def _drift(new_units: list[float], old_units: list[float]) -> float:
    """How far a whole run may have moved with the machine's state."""
    return max(max(units) - min(units) for units in (new_units, old_units))


def _paired(
    new_logs: list[float], old_logs: list[float], new_ids: Sequence[int] | None, old_ids: Sequence[int] | None
) -> Evidence | None:
    """Samples of one round met the same machine, so its state cancels in their ratio."""
    rounds: dict[int, tuple[list[float], list[float]]] = {}
    for side, (logs, ids) in enumerate(((new_logs, new_ids), (old_logs, old_ids))):
        for value, process in zip(logs, ids or [0] * len(logs), strict=False):
            rounds.setdefault(process, ([], []))[side].append(value)
    groups = [[a - b for a, b in zip(*sides, strict=False)] for sides in rounds.values() if all(sides)]
    if len(groups) >= _FEWEST_PAIRED_PROCESSES:
        medians = [median(group) for group in groups]
        return _evidence(math.exp(fmean(medians)), t_test(medians), "paired processes", "")
    differences = [value for group in groups for value in group]
    if not differences:
        return None
    lack = f"too few samples ({len(differences)} pairs)"
    return _evidence(math.exp(median(differences)), sign_test(differences), "paired samples", lack)


def _evidence(ratio: float, shift: Shift, method: str, lack: str) -> Evidence:
    if shift.interval is None:
        return Evidence(ratio, method=method, lack=lack)
    low, high = (math.exp(min(bound, 700)) for bound in shift.interval)
    return Evidence(ratio, (min(low, ratio), max(high, ratio)), shift.p, method)


def _from_summaries(new: Point, old: Point, metric: str, ratio: float) -> Evidence:
    bounds = []
    for point in (new, old):
        given = point.get("intervals", {}).get(metric)
        interval = given or point_interval(point["samples"].get(metric, ()), point.get("processes"))
        if not interval or interval[0] <= 0:
            return Evidence(ratio, lack="a single value or a summary has no interval")
        bounds.append(interval)
    (new_low, new_high), (old_low, old_high) = bounds
    return Evidence(ratio, (new_low / old_high, new_high / old_low), method="intervals")
