"""A point's level: the one number by which commits are told apart, and how well it is known."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

MAD_TO_DEVIATION = 1.4826


class Level(NamedTuple):
    log: float  # of the value
    error: float  # its standard error; 0 if that is not known


def floor_of(times: Sequence[float]) -> float:
    """The mean of the fastest tenth. Other work only ever adds time, so it moves this far less than the median."""
    return fmean(sorted(times)[: max(1, len(times) // 10)])


def level_of(times: Sequence[float]) -> Level | None:
    """None for a time of 0. The error is from how far the odd samples' floor lies from the even ones'."""
    if not times or (value := floor_of(times)) <= 0:
        return None
    gap = abs(floor_of(times[::2]) - floor_of(times[1::2] or times))
    return Level(math.log(value), MAD_TO_DEVIATION * math.log1p(gap / value) / 2)
