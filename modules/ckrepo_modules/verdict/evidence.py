"""What two points say about their ratio of times: the test that suits their samples, and its interval."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import Point
from ckrepo_modules.common.statistics import point_interval, process_medians
from ckrepo_modules.verdict.significance import Shift, mann_whitney, sign_test, t_test, welch_test

_FEWEST_PAIRED_PROCESSES = _FEWEST_APART = 3
_LEAST_DRIFT = math.log(1.15)  # between two runs of unchanged code, however steady each one is
_GROSS = math.log(2)
_MOST_DRIFT = math.log(1.5)  # beyond what crowding explains; else a few stray processes would hide any change


class Evidence(NamedTuple):
    ratio: float | None  # new / old, or old / new where more is better
    interval: tuple[float, float] | None = None
    p: float | None = None  # None: there was no test, and the interval stands in for one
    method: str = ""
    lack: str = ""  # why there is no interval
    best_ratio: float | None = None  # of separate runs' best samples, which other work disturbs least
    least_change: float = 1.0  # the factor that one run of each side cannot tell from drift
    worse_by: float = 0.0  # in place of a ratio, where a value is 0 or less: a fraction of the larger magnitude


def weigh(new: Point, old: Point, objective: Objective, *, interleaved: bool) -> Evidence:
    metric, maximize = objective
    if metric not in new["metrics"] or metric not in old["metrics"]:
        return Evidence(None, lack=f"no {metric} was recorded")
    busier = math.log1p(new["crowding"]) - math.log1p(old["crowding"]) if "crowding" in new and "crowding" in old else 0
    if maximize:  # the old rate over the new is the ratio of times
        new, old = old, new
    values = new["metrics"][metric], old["metrics"][metric]
    samples = new["samples"].get(metric, ()), old["samples"].get(metric, ())
    if unusable := [value for value in values if not 0 < value < math.inf]:
        evidence = Evidence(None, lack=f"{metric} is {unusable[0]:g}, and a ratio needs values above 0")
        if metric == "time_ms" or min(map(len, samples)) < _FEWEST_APART or not 0 < _gap(*samples) < math.inf:
            return evidence  # a time of 0 only says that the clock is coarse
        worse_by = (values[0] - values[1]) / (max(map(abs, values)) or math.inf)
        return evidence._replace(p=_test(*samples, 0).p, method="differences", worse_by=worse_by)
    ratio = values[0] / values[1]
    if min(map(len, samples)) < 2:
        return _from_summaries(new, old, metric, ratio)
    if interleaved and (groups := paired_differences(*samples, new.get("processes"), old.get("processes"))):
        paired = weigh_pairs(groups)
        if len(groups) > 1 or _gap(*samples) <= 0:
            return paired
        # The sign test has run out of rounds. That no sample reaches the other side's says more than their signs do.
        apart = _evidence(
            paired.ratio or ratio, _test(_logs(samples[0]), _logs(samples[1]), _GROSS), paired.method, paired.lack
        )
        return apart._replace(interval=paired.interval or apart.interval)
    logs, ids = list(map(_logs, samples)), (new.get("processes", ()), old.get("processes", ()))
    units = list(map(_units, logs, ids))
    method = "processes" if min(map(len, map(set, ids))) > 1 else "samples"
    measured = all(point.get("provenance", {}).get("origin") == "measured" for point in (new, old))
    repeated = measured and method == "processes"
    shift = _test(units[0], units[1], 0 if repeated and min(map(len, units)) > _FEWEST_APART else _GROSS)
    exact = not objective.is_speed and all(min(side) == max(side) for side in logs)  # such as a size or a count
    best_ratio, least_change = None, 1.0
    if shift.interval and measured and not exact:
        shift = Shift(shift.p, _allow_for_drift(shift.interval, math.log(ratio), units, busier))
        ours, theirs = map(max if maximize else min, logs)
        best_ratio = math.exp(ours - theirs)
    if not repeated and not exact:
        least_change = math.exp(min(_GROSS, max(_LEAST_DRIFT, *map(_spread, units))))
    lack = f"too few {method} ({len(units[0])} and {len(units[1])})"
    return _evidence(ratio, shift, method, lack)._replace(best_ratio=best_ratio, least_change=least_change)


def _gap(new: Sequence[float], old: Sequence[float]) -> float:
    """Between the sides' nearest values. It is not above 0 if they overlap."""
    return max(min(new) - max(old), min(old) - max(new))


def _test(new: Sequence[float], old: Sequence[float], least_gap: float) -> Shift:
    """Ranks cannot say how far apart two sides lie, so with few values or many cases no change would be significant."""
    ranks = mann_whitney(new, old)
    if min(len(new), len(old)) < _FEWEST_APART or _gap(new, old) <= least_gap:
        return ranks
    means = welch_test(new, old)
    return Shift(min(ranks.p, means.p), ranks.interval or means.interval)


def _spread(logs: list[float]) -> float:
    """Of the middle 80%. What moved one run's samples so far can move all of the next run's."""
    ordered, tenth = sorted(logs), len(logs) // 10
    return ordered[-1 - tenth] - ordered[tenth]


def _allow_for_drift(
    interval: tuple[float, float], centre: float, units: list[list[float]], busier: float
) -> tuple[float, float]:
    """A machine's state moves all processes of a run together, which no test of those processes can see.

    Between runs it has longer to move than within one, hence twice the scatter. That is an error of its own beside
    the test's, so the two add in quadrature. `busier` is how much of a slow-down the new run's crowding explains.
    """
    drift = min(_MOST_DRIFT, 2 * max(max(side) - min(side) for side in units))
    below, above = (math.hypot(max(reach, 0), drift) for reach in (centre - interval[0], interval[1] - centre))
    return centre - below - max(busier, 0), centre + above - min(busier, 0)


def _logs(samples: Sequence[float]) -> list[float]:
    """A sample of 0, from a coarse clock, ranks below all others."""
    return [math.log(sample if sample < 1e100 else 1e100) if sample > 0 else -100.0 for sample in samples]


def _units(logs: list[float], processes: Sequence[int]) -> list[float]:
    """The logarithms that count as independent: samples of one process resemble each other."""
    return process_medians(logs, processes) if len(processes) == len(logs) and len(set(processes)) > 1 else logs


def paired_differences(
    new: Sequence[float], old: Sequence[float], new_ids: Sequence[int] | None, old_ids: Sequence[int] | None
) -> list[list[float]]:
    """For each process that sampled both, log(new / old) in each round. The machine's state cancels in these."""
    processes: dict[int, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for side, (samples, ids) in enumerate(((new, new_ids), (old, old_ids))):
        for value, process in zip(_logs(samples), ids or [0] * len(samples), strict=False):
            processes[process][side].append(value)
    groups = []
    for ours, theirs in processes.values():
        rounds = min(len(ours), len(theirs))  # the quicker side may have taken several samples a round
        groups.append([median(_share(ours, i, rounds)) - median(_share(theirs, i, rounds)) for i in range(rounds)])
    return [group for group in groups if group]


def _share(values: list[float], index: int, shares: int) -> list[float]:
    return values[len(values) * index // shares : len(values) * (index + 1) // shares]


def weigh_pairs(groups: list[list[float]]) -> Evidence:
    """Each process places code and data anew, which favours a side by chance, so processes count once each."""
    if len(groups) >= _FEWEST_PAIRED_PROCESSES:
        medians = [median(group) for group in groups]
        return _evidence(math.exp(fmean(medians)), t_test(medians), "paired processes", "")
    differences = [value for group in groups for value in group]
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
