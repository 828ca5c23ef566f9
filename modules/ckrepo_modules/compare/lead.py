"""Where one variant overtakes another, judged over runs of consecutive sizes: one size can be noise."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Evidence is in units of the noise. A size adds its lead less _TOLL to a run, but at most _MOST, however wild it is.
_MOST, _TOLL = 2.5, 0.5
_LEAST_NOISE = 0.005
_DENSE = 12  # from this many sizes, neighbours are alike enough for their scatter to show the noise


class Lead(NamedTuple):
    leader: int | None  # 0 or 1: who stays ahead to the last size; None if neither does
    start: int  # the index from which it does; 0 is no crossover


def find_lead(log_ratios: Floats, noise: float = 0.0) -> Lead:
    """`log_ratios` are positive where the first of two is ahead, in order of size. `noise` is their standard error."""
    count = len(log_ratios)
    if count >= _DENSE:  # the median second difference of white noise is 1.65 standard deviations
        noise = max(noise, float(np.median(np.abs(np.diff(log_ratios, 2)))) / 1.65)
    evidence = np.clip(log_ratios / max(noise, _LEAST_NOISE), -_MOST, _MOST)
    states = _likeliest_states(evidence, switch_cost=2 * _MOST + math.log(count))
    side = int(states[-1])
    if side == 0 or count < 2:
        return Lead(None, 0)
    others, behind = np.flatnonzero(states != side), np.flatnonzero(states == -side)
    start = int(others[-1]) + 1 if others.size else 0
    if behind.size:  # where the two cross slowly they seem level for a while: split that stretch where it fits best
        first = int(behind[-1]) + 1
        start = first + int(np.argmin(np.cumsum([0, *(side * evidence[first:start])])))
    if start == 0 and count < _DENSE and side * evidence[0] == -_MOST:
        start = 1  # a coarse sweep may have just one size on the near side
    return Lead(0 if side > 0 else 1, start)


def _likeliest_states(evidence: Floats, switch_cost: float) -> NDArray[np.int_]:
    """Viterbi's algorithm: who is ahead at each size (1, -1, or 0 for neither), if a change has to pay for itself."""
    level = first = second = 0.0  # the score of the best path that ends in each state
    # Each path is its last stretch: (where it starts, its state, the path before).
    paths: list[Any] = [(0, state, None) for state in (0, 1, -1)]
    for at, value in enumerate(evidence.tolist()):
        if level >= first and level >= second:
            floor, best = level - switch_cost, paths[0]
        elif first >= second:
            floor, best = first - switch_cost, paths[1]
        else:
            floor, best = second - switch_cost, paths[2]
        if level < floor:
            level, paths[0] = floor, (at, 0, best)
        if first < floor:
            first, paths[1] = floor, (at, 1, best)
        if second < floor:
            second, paths[2] = floor, (at, -1, best)
        first += value - _TOLL
        second -= value + _TOLL
    states, end, path = np.empty(len(evidence), int), len(evidence), paths[np.argmax([level, first, second])]
    while path:
        start, state, path = path
        states[start:end], end = state, start
    return states
