"""Tests of a difference in location, with its interval. scipy.stats has them, but takes a second to import."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from statistics import fmean, stdev
from typing import NamedTuple

from ckrepo_modules.common.statistics import median_interval

ALPHA = 0.05
_Z = 1.959964
_EXACT_UP_TO = 2500  # pairs of values; the normal approximation is good beyond
_BISECTIONS = 50


class Shift(NamedTuple):
    """A two-sided p, and a 95% interval of the difference, where there are enough values for one."""

    p: float
    interval: tuple[float, float] | None


def mann_whitney(new: Sequence[float], old: Sequence[float]) -> Shift:
    """The Mann-Whitney U test, and the Hodges-Lehmann interval of new - old."""
    ordered, pairs = sorted(old), len(new) * len(old)
    wins = sum(bisect_left(ordered, value) + bisect_right(ordered, value) for value in new) / 2
    u = min(wins, pairs - wins)
    if pairs <= _EXACT_UP_TO:
        tail = _u_distribution(*sorted((len(new), len(old))))
        p, rank = 2 * tail[math.ceil(u)], bisect_right(tail, ALPHA / 2)
    else:  # ties shrink the variance, so leaving them out errs on the safe side, as above
        deviation = math.sqrt(pairs * (len(new) + len(old) + 1) / 12)
        p = math.erfc((pairs / 2 - u - 0.5) / deviation / math.sqrt(2))
        rank = math.floor(pairs / 2 - _Z * deviation)
    return Shift(min(p, 1.0), _extreme_differences(new, ordered, rank) if rank > 0 else None)


@cache
def _u_distribution(few: int, many: int) -> list[float]:
    """P(U <= u) for each u, from the coefficients of the Gaussian binomial."""
    ways = [1] + [0] * (few * many)
    for step in range(1, few + 1):
        for u in range(len(ways) - 1, many + step - 1, -1):
            ways[u] -= ways[u - many - step]
        for u in range(step, len(ways)):
            ways[u] += ways[u - step]
    total = math.comb(few + many, few)
    return [count / total for count in accumulate(ways)]


def _extreme_differences(new: Sequence[float], ordered: Sequence[float], rank: int) -> tuple[float, float]:
    """The rank-th least and the rank-th greatest of all differences new - old."""
    if len(new) * len(ordered) <= _EXACT_UP_TO:
        differences = sorted([a - b for a in new for b in ordered])
        return differences[rank - 1], differences[-rank]
    import numpy as np

    left, right = np.sort(new), np.asarray(ordered)

    def least_with(count: int) -> float:
        """Bisect on the value, since listing the differences would take quadratic memory."""
        low, high = left[0] - right[-1], left[-1] - right[0]
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            up_to_middle = left.size * right.size - np.searchsorted(right, left - middle).sum()
            low, high = (low, middle) if up_to_middle >= count else (middle, high)
        return float(high)

    return least_with(rank), least_with(left.size * right.size + 1 - rank)


def sign_test(differences: Sequence[float]) -> Shift:
    """Whether the median of paired differences is 0."""
    above, below = sum(value > 0 for value in differences), sum(value < 0 for value in differences)
    count, ways, ways_up_to = above + below, 1, 1
    for taken in range(min(above, below)):
        ways = ways * (count - taken) // (taken + 1)
        ways_up_to += ways
    return Shift(min(1.0, 2 * ways_up_to / 2**count), median_interval(differences))


def t_test(differences: Sequence[float]) -> Shift:
    """Whether the mean of two or more paired differences is 0."""
    return _t_shift(fmean(differences), stdev(differences) / math.sqrt(len(differences)), len(differences) - 1)


def welch_test(new: Sequence[float], old: Sequence[float]) -> Shift:
    """Whether two means differ. It takes the smaller side's degrees of freedom, which errs on the safe side."""
    error = math.hypot(*(stdev(side) / math.sqrt(len(side)) for side in (new, old)))
    return _t_shift(fmean(new) - fmean(old), error, min(len(new), len(old)) - 1)


def _t_shift(centre: float, error: float, freedom: int) -> Shift:
    p, reach = _t_tail(math.atan2(abs(centre), error * math.sqrt(freedom)), freedom), _t_critical(freedom) * error
    return Shift(p, (centre - reach, centre + reach))


def _t_tail(angle: float, freedom: int) -> float:
    """P(|T| > t) for t = sqrt(freedom) * tan(angle): a finite series when the degrees of freedom are whole."""
    odd = freedom % 2
    term, total = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    inside = (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total
    return max(0.0, 1 - inside)


@cache
def _t_critical(freedom: int) -> float:
    low, high = 0.0, math.pi / 2
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if _t_tail(middle, freedom) > ALPHA else (low, middle)
    return math.sqrt(freedom) * math.tan(high)


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p, corrected for the number of tests."""
    corrected, floor = [1.0] * len(p_values), 0.0
    for done, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[index] = floor = min(1.0, max(floor, (len(p_values) - done) * p_values[index]))
    return corrected


def processes_needed(cases: int) -> int:
    """The fewest processes a side with which a verdict survives Holm's correction, even with two pairs swapped."""
    processes = 6  # fewer have no interval
    while 2 * _u_distribution(processes, processes)[2] * max(cases, 1) >= ALPHA:
        processes += 1
    return processes
