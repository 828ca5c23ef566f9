"""Finds the commits at which a series moves to another level. It reads and writes nothing.

Commits that one run interleaved differ only by their own noise, and those of separate runs by drift too. Change-point
libraries know one kind of noise, so they would take the seam between two runs for a step.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from ckrepo_modules.common.levels import MAD_TO_DEVIATION

DEFAULT_THRESHOLD = 0.03
_MARGIN = 2.0  # standard errors beyond the largest that chance gives among so many places, as the tails are long
_WINDOW = 30  # readings on each side of a step that count
_FEWEST_WITHIN, _FEWEST_BETWEEN = 10, 5  # differences from which their median tells the noise, and the drift
_UNKNOWN_DRIFT = 0.1  # between two runs, until more show how small it is
_LEAST_NOISE = 1e-4
_MEDIAN_ERROR = 1.25  # that of a median, over that of a mean


class Reading(NamedTuple):
    place: int
    log: float
    error: float
    run: str
    source: str | None = None


class Step(NamedTuple):
    before: int  # the places of the last commit at the old level, and of the first at the new
    after: int
    old: float
    new: float
    error: float  # of log(new / old)
    is_sharp: bool  # whether the commits on both sides of it clearly belong to their levels


def tied_together(readings: Sequence[Reading]) -> list[Reading]:
    """One for each commit, from readings in the order recorded.

    Earlier runs are shifted to agree with a later one on the commits that they share, and then count as part of it.
    """
    runs: dict[str, dict[int, Reading]] = defaultdict(dict)
    for reading in readings:
        runs[reading.run][reading.place] = reading
    tied: dict[int, Reading] = {}
    for name, run in ((name, run) for name, run in runs.items() if len(run) > 1):
        gaps = defaultdict(list)
        for place in run.keys() & tied.keys():
            gaps[tied[place].run].append(run[place].log - tied[place].log)
        shifts = {earlier: median(own) for earlier, own in gaps.items()}
        tied |= {
            at: one._replace(log=one.log + shifts[one.run], run=name) for at, one in tied.items() if one.run in shifts
        }
        tied |= run
    lone = defaultdict(list)
    for reading in readings:
        if reading.place not in tied:
            lone[reading.place].append(reading)
    tied |= {place: own[-1]._replace(log=median(one.log for one in own)) for place, own in lone.items()}
    return [tied[place] for place in sorted(tied)]


def find_steps(readings: Sequence[Reading], threshold: float = DEFAULT_THRESHOLD) -> list[Step]:
    """Every reading starts as a stretch of its own, and the neighbours that differ least clearly are joined first."""
    series = _Series(tied_together(readings), threshold)
    cuts = series.joined(list(range(len(series.firsts) + 1)))
    cuts = series.joined(series.moved(series.joined(series.without_spikes(series.moved(cuts)))))
    return [series.step(*around) for around in zip(cuts, cuts[1:], cuts[2:], strict=False)]


def least_visible(readings: Sequence[Reading]) -> float:
    """The smallest step that this noise lets `find_steps` see, where it sees best: in the middle."""
    series = _Series(tied_together(readings), 0)
    count = len(series.firsts)
    return math.expm1(series.clear * series.step(0, count // 2, count).error) if count > 1 else 0


class _Series:
    """A list of cuts holds the index at which each stretch starts, and then the length."""

    def __init__(self, readings: list[Reading], threshold: float) -> None:
        self.threshold = math.log1p(threshold)
        self.firsts: list[Reading] = []
        self.lasts: list[Reading] = []
        for one in readings:  # neighbours with one source share one measurement
            if one.source and self.lasts and (one.source, one.run) == (self.lasts[-1].source, self.lasts[-1].run):
                self.lasts[-1] = one
            else:
                self.firsts.append(one)
                self.lasts.append(one)
        self.clear = math.sqrt(2 * math.log(len(self.firsts) or 1)) + _MARGIN
        self.logs = [one.log for one in self.firsts]
        within, between = (
            [abs(b.log - a.log) for a, b in pairwise(self.firsts) if (a.run == b.run) == same] for same in (True, False)
        )
        self.noise = max(
            _deviation(within, _FEWEST_WITHIN), median([one.error for one in self.firsts] or [0]), _LEAST_NOISE
        )
        self.drift = max(self.noise, _deviation(between, _FEWEST_BETWEEN), _UNKNOWN_DRIFT / max(len(between), 1))

    def _sides(self, start: int, cut: int, end: int) -> tuple[float, float, float]:
        """The levels before and after a cut, and the error of their difference."""
        sides = self.firsts[max(start, cut - _WINDOW) : cut], self.firsts[cut : min(end, cut + _WINDOW)]
        runs: list[dict[str, list[float]]] = [defaultdict(list), defaultdict(list)]
        for own, side in zip(runs, sides, strict=True):
            for one in side:
                own[one.run].append(one.log)
        if shared := [run for run in runs[0] if run in runs[1]]:
            deviation, values = self.noise, [own[shared[-1]] for own in runs]
        else:
            deviation, values = self.drift, [list(map(median, own.values())) for own in runs]
        errors = (
            max(deviation, median(one.error for one in side)) * (_MEDIAN_ERROR if len(own) > 2 else 1) / len(own) ** 0.5
            for side, own in zip(sides, values, strict=True)
        )
        return median(values[0]), median(values[1]), math.hypot(*errors)

    def _clarity(self, start: int, cut: int, end: int) -> float:
        """At least 1 for a step that counts."""
        old, new, error = self._sides(start, cut, end)
        return abs(new - old) / max(self.clear * error, self.threshold)

    def joined(self, cuts: list[int]) -> list[int]:
        cuts = cuts.copy()
        scores = [self._clarity(*around) for around in zip(cuts, cuts[1:], cuts[2:], strict=False)]
        while scores and (least := min(scores)) < 1:
            at = scores.index(least)
            del scores[at], cuts[at + 1]
            for near in range(max(at - 1, 0), min(at + 1, len(scores))):
                scores[near] = self._clarity(*cuts[near : near + 3])
        return cuts

    def moved(self, cuts: list[int]) -> list[int]:
        """Each cut where it leaves the readings nearest to the levels on their sides."""
        cuts = cuts.copy()
        for at in range(1, len(cuts) - 1):
            start, end = max(cuts[at - 1], cuts[at] - _WINDOW), min(cuts[at + 1], cuts[at] + _WINDOW)
            old, new, _ = self._sides(*cuts[at - 1 : at + 2])
            costs = list(accumulate(abs(log - old) - abs(log - new) for log in self.logs[start : end - 1]))
            cuts[at] = start + 1 + costs.index(min(costs))
        return cuts

    def without_spikes(self, cuts: list[int]) -> list[int]:
        """One reading that leaves a level and comes back is a bad night; or, if interleaved, must be twice as clear."""
        cuts, at = cuts.copy(), 1
        while at < len(cuts) - 2:
            before, start, end, after = cuts[at - 1 : at + 3]
            (old, spike, _), (_, new, _) = self._sides(before, start, end), self._sides(start, end, after)
            is_interleaved = len({one.run for one in self.firsts[start - 1 : end + 1]}) == 1
            clarity = min(self._clarity(before, start, end), self._clarity(start, end, after))
            if end - start == 1 and (spike - old) * (new - spike) < 0 and not (is_interleaved and clarity > 2):
                del cuts[at if abs(spike - old) < abs(spike - new) else at + 1]
            else:
                at += 1
        return cuts

    def step(self, start: int, cut: int, end: int) -> Step:
        old, new, error = self._sides(start, cut, end)
        before, after = self.lasts[cut - 1], self.firsts[cut]
        sides = (before, old), (after, new)
        is_sharp = all(abs(one.log - level) + one.error < abs(new - old) / 2 for one, level in sides)
        return Step(before.place, after.place, math.exp(old), math.exp(new), error, is_sharp)


def _deviation(differences: list[float], fewest: int) -> float:
    """Of one reading, from the differences between neighbours, few of which are steps."""
    return MAD_TO_DEVIATION * median(differences) / math.sqrt(2) if len(differences) >= fewest else 0
