"""Where one variant overtakes another, judged over runs of consecutive sizes: one size can be noise."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Evidence is in units of the noise. A size adds its lead less _TOLL to a run, but at most _MOST, however wild it is.
_MOST, _TOLL = 2.5, 0.5
_LEAST_NOISE = 0.005
_DENSE = 12  # from this many sizes, neighbours are alike enough for their scatter to show the noise
_STATES = (0, 1, -1)  # level, the first ahead, the second ahead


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
    """Viterbi's algorithm: who is ahead at each size, if a change has to pay for itself."""
    scores, trail = [0.0] * len(_STATES), []
    for value in evidence.tolist():
        best = max(scores)
        trail.append((scores, best))
        floor = best - switch_cost
        scores = [max(scores[0], floor), max(scores[1], floor) + value - _TOLL, max(scores[2], floor) - value - _TOLL]
    state, path = scores.index(max(scores)), []
    for before, best in reversed(trail):
        path.append(_STATES[state])
        if before[state] < best - switch_cost:
            state = before.index(best)
    return np.array(path[::-1])
