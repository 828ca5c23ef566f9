"""The search itself: add flags to the best set so far, and keep only those that matter."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from ckrepo_modules.autotune.compiler.space import Flags, FlagSpace, option_of, with_flags

LEAST_GAIN = 0.02  # for which a set replaces the best
_HARMLESS = 0.01  # what all the flags that are removed from a set may cost together
_CLEAR = 0.05  # a smaller loss may be noise, and has to show twice
_HOPELESS = 0.15  # a quick trial that is this far behind needs no second look
_AT_ONCE = 4  # of the promising flags, in the first set
_COUNTS = (1, 2, 4, 8, 16, 32, 64)  # of options drawn at once; most do nothing to a given program
_STEPS_A_HALVING = 4  # no more are drawn than there is time to prune
_MOST_IDLE = 50  # draws in a row that bring no new binary


class Bench(Protocol):
    """Less cost is better, and a set that fails costs infinity."""

    width: int  # how many sets are best built at once

    def binary(self, flags: Flags) -> str: ...

    def costs(self, sets: Sequence[Flags], best: Flags | None) -> list[float]:
        """From a quick trial of each binary that has had none."""

    def side_by_side(self, sets: Sequence[Flags]) -> list[float]: ...


def behind(cost: float, other: float) -> float:
    """By what fraction of the other."""
    return (
        0
        if cost == other
        else (cost - other) / abs(other)
        if 0 < abs(other) < math.inf
        else math.copysign(math.inf, cost - other)
    )


class FlagSearch:
    """`best` starts as the best of the `starts`. It is pruned whenever it changes, so a search can end at any time."""

    def __init__(
        self, bench: Bench, space: FlagSpace, starts: Sequence[Flags], seed: int, steps_left: Callable[[], float]
    ) -> None:
        self._steps_left = steps_left  # how many more sets there is time for
        self._bench, self._space, self._random = bench, space, random.Random(seed)
        self._weights = dict.fromkeys(space.options, 1.0) | {option_of(flag): 3.0 for flag in space.promising}
        self._unproven: set[str] = set()  # flags of `best` that have not been shown to matter beside the others
        self.best = starts[0]
        self.leaders: list[Flags] = []  # each set that has been the best, once pruned
        self._starts = starts

    @property
    def is_pruned(self) -> bool:
        return not self._unproven.intersection(self.best)

    def run(self, may_search: Callable[[], bool], gained: Callable[[], None]) -> None:
        proposals, idle, seen = self._proposals(), 0, set()
        while idle < _MOST_IDLE and may_search() and (sets := list(islice(proposals, self._bench.width))):
            before = self.best
            usual, *costs = self._bench.costs([before, *sets], before)
            for flags, cost in zip(sets, costs, strict=True):
                self._learn(
                    set(flags) - set(before),
                    self._bench.binary(flags) == self._bench.binary(before),
                    behind(cost, usual),
                )
            fresh = [
                (cost, flags) for cost, flags in zip(costs, sets, strict=True) if self._bench.binary(flags) not in seen
            ]
            seen |= {self._bench.binary(flags) for flags in sets}
            idle = 0 if fresh else idle + len(sets)
            leaders = [flags for cost, flags in sorted(fresh)[:2] if behind(cost, usual) < -_HARMLESS]
            if leaders and self._challenge(leaders):
                self._unproven = set(self.best[1:])
                self._prune([flag for flag in self.best[1:] if flag not in before], self.best)
                self.leaders.append(self.best)
                gained()
        whole = self.best
        while not self.is_pruned and self._steps_left() >= 1:
            self._remove([next(flag for flag in self.best if flag in self._unproven)], whole)
        self.leaders[-1:] = [self.best]

    def _proposals(self) -> Iterator[Flags]:
        promising = self._space.promising
        yield from self._starts[1:]
        for added in (
            promising[:_AT_ONCE],
            *([flag] for flag in promising[_AT_ONCE:]),
            *([flag] for flag in promising[:_AT_ONCE]),
        ):
            if (flags := with_flags(self.best, added)) != self.best:
                yield flags
        while self._weights:
            counts = [1, *(one for one in _COUNTS[1:] if _STEPS_A_HALVING * math.log2(one) <= self._steps_left())]
            count = self._random.choices(counts, range(1, len(counts) + 1))[0]
            options = self._random.choices(
                list(self._weights), list(self._weights.values()), k=min(count, len(self._weights))
            )
            yield with_flags(self.best, (self._random.choice(self._space.options[option]) for option in options))

    def _learn(self, added: set[str], is_same: bool, loss: float) -> None:
        """Options that did nothing or harm are drawn less often."""
        factor = 0.1 if is_same else 0.3 if loss > _HOPELESS else 1.0
        for option in map(option_of, added):
            if option in self._weights:
                self._weights[option] = max(self._weights[option] * factor, 1e-3)

    def _challenge(self, leaders: list[Flags]) -> bool:
        usual, *costs = self._bench.side_by_side([self.best, *leaders])
        cost, flags = min(zip(costs, leaders, strict=True))
        if is_better := behind(cost, usual) < -LEAST_GAIN:
            self.best = flags
        return is_better

    def _prune(self, flags: list[str], whole: Flags) -> None:
        """These matter together. Remove half of them if that does no harm, and go on in what is left."""
        if len(flags) > 1:
            halves = [flags[: len(flags) // 2], flags[len(flags) // 2 :]]
            removed = next((half for half in reversed(halves) if self._remove(half, whole)), None)
            for half in halves:
                self._prune([] if half is removed else half, whole)

    def _remove(self, flags: list[str], whole: Flags) -> bool:
        """Each try is held against the set as it was before pruning, so that small losses do not add up."""
        shorter = tuple(flag for flag in self.best if flag not in flags)
        if self._steps_left() < 1:
            return False
        if self._bench.binary(shorter) != self._bench.binary(self.best):
            if not self._is_as_good(shorter, whole):
                self._unproven -= set(flags) if len(flags) == 1 else set()
                return False
            self._unproven = set(shorter[1:])
        self.best = shorter
        return True

    def _is_as_good(self, shorter: Flags, whole: Flags) -> bool:
        sets = [shorter, whole]
        if 0 < (loss := behind(*self._bench.costs(sets, whole))) <= _HOPELESS:
            loss = behind(*self._bench.side_by_side(sets))
            loss = behind(*self._bench.side_by_side(sets)) if _HARMLESS < loss < _CLEAR else loss
        return loss <= _HARMLESS
