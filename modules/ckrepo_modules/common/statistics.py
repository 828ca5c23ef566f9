"""The median's interval, which needs no assumption about the samples' distribution."""

import math
from collections.abc import Sequence
from functools import cache
from operator import ne
from statistics import median

NOISY = 0.05  # a result is called noisy if its interval reaches further than this from the median
_EXACT_UP_TO = 1000


def middle(values: Sequence[float]) -> float:
    """The median. NaN cannot be sorted, so one of them makes it NaN."""
    return math.nan if any(map(ne, values, values)) else median(values)


@cache
def interval_rank(count: int) -> int:
    """The largest k with P(Binomial(count, 1/2) < k) <= 0.025. It is 0 under six samples, which have no interval."""
    if count > _EXACT_UP_TO:  # the normal approximation, rounded to the wider side
        return math.floor((count - 1.96 * math.sqrt(count)) / 2)
    rank, ways_below = 0, 1
    while 40 * ways_below <= 2**count:
        rank += 1
        ways_below += math.comb(count, rank)
    return rank


def median_interval(samples: Sequence[float]) -> tuple[float, float] | None:
    """An interval that holds the true median with at least 95% confidence."""
    rank = interval_rank(len(samples))
    ordered = sorted(samples)
    return (ordered[rank - 1], ordered[-rank]) if rank else None


def process_medians(samples: Sequence[float], processes: Sequence[int]) -> list[float]:
    groups: dict[int, list[float]] = {}
    for sample, process in zip(samples, processes, strict=True):
        groups.setdefault(process, []).append(sample)
    return [median(group) for group in groups.values()]


def point_interval(samples: Sequence[float], processes: Sequence[int] | None) -> tuple[float, float] | None:
    """A point's interval. Samples of one process resemble each other, so several processes count once each."""
    over_samples = median_interval(samples)
    if over_samples is None or not processes or len(processes) != len(samples) or len(set(processes)) == 1:
        return over_samples
    medians = process_medians(samples, processes)
    low, high = median_interval(medians) or (min(medians), max(medians))
    return min(low, over_samples[0]), max(high, over_samples[1])


def noise(samples: Sequence[float], processes: Sequence[int] | None = None) -> float | None:
    """How far the interval (or, with too few samples, their range) reaches from the median, as a fraction of it."""
    if len(samples) < 2 or (centre := median(samples)) <= 0:
        return None
    low, high = point_interval(samples, processes) or (min(samples), max(samples))
    return max(centre - low, high - centre) / centre
