"""The search itself: try many flags at a time, learn which help, then race the leaders and prune the winner."""

import math
import random
from collections.abc import Callable, Sequence
from statistics import median

from ckrepo_modules.autotune.compiler.bench import FlagBench, behind
from ckrepo_modules.autotune.compiler.effects import Effects
from ckrepo_modules.autotune.compiler.pruning import prune
from ckrepo_modules.autotune.compiler.space import Flags, FlagSpace, with_flags

_LEAST_GAIN = 0.02  # for which a set replaces the best
_NEAR = 0.1  # a set that is further behind the best is not raced
_WORST = 0.7  # a set that fails, or is further behind the first, counts as this far behind
_AT_ONCE = 4  # of the promising flags, in the first set
_COUNTS = (4, 8, 16, 24)  # of flags that are drawn at once
_INHERITED = 0.8  # the chance that a leader passes on a flag that has no known effect
_LEADERS, _PARENTS = 4, 2  # sets that are raced, and that new sets start from
_FIRST_SETS = 12  # of a round, which are built in small batches, as each of them teaches much
_FIRST_ROUND = 200  # sets; each later round has as many as all before it
_PRUNING_SHARE, _PRUNING_STEPS = 0.4, 120  # of a round, at most
_STEPS_A_FLAG = 3  # no more flags are drawn than there is time to prune
_SWEEPS = 3  # of the regression, for each set
_MOST_IDLE = 100  # sets in a row that bring no new binary


class FlagSearch:
    """`best` starts as the first of the `starts`. It changes only at the end of a round, and is then pruned."""

    def __init__(
        self, bench: FlagBench, space: FlagSpace, starts: Sequence[Flags], seed: int, steps_left: Callable[[], float]
    ) -> None:
        self._steps_left = steps_left  # how many more sets there is time for
        self._bench, self._random = bench, random.Random(seed)
        self._chances = space.chances()
        # Flags take turns, each as often as it is likely to matter. Independent draws would miss many of them.
        self._due = {flag: self._random.random() / chance for flag, chance in self._chances.items()}
        self._effects = Effects(self._chances, self._random)
        self._planned = list(dict.fromkeys([*starts, with_flags(starts[0], space.promising[:_AT_ONCE])]))
        self._tried: list[Flags] = []
        self._idle = 0
        self.best, self.is_pruned = starts[0], True
        self.leaders: list[Flags] = []  # each set that has been the best

    def run(self, may_search: Callable[[], bool], gained: Callable[[], None]) -> None:
        while count := self._explore(may_search):
            if winner := self._race(self._tried[-count:]):
                self._effects.update(self._losses(), 10 * _SWEEPS)
                self.best, self.is_pruned = prune(
                    self._bench, winner, self._effects.mean, lambda: self._steps_left() > 0
                )
                self._try([self.best])
                self.leaders.append(self.best)
                gained()

    def _explore(self, may_search: Callable[[], bool]) -> int:
        """One round, which leaves time for pruning. Returns how many sets it tried."""
        count, most = 0, max(_FIRST_ROUND, len(self._tried))
        while count < most and self._idle < _MOST_IDLE and may_search():
            left = self._steps_left()
            reserve = min(_PRUNING_SHARE * (count + left), _PRUNING_STEPS)
            if left < max(reserve, 1 if self._planned else _LEADERS * self._bench.width):
                break
            size = self._bench.width * (1 + (count > _FIRST_SETS))  # with two builds each, few builders wait
            sets = [self._planned.pop(0) for _ in self._planned[:size]] or [self._draw(reserve) for _ in range(size)]
            self._try(sets)
            count += len(sets)
        return count

    def _try(self, sets: list[Flags]) -> None:
        known = set(map(self._bench.binary, self._tried))
        self._bench.try_quickly(sets, min(self._tried, key=self._bench.cost_of, default=self.best))
        self._idle = self._idle + len(sets) if known.issuperset(map(self._bench.binary, sets)) else 0
        self._tried += sets

    def _losses(self) -> dict[Flags, float]:
        first = self._bench.cost_of(self._tried[0])
        return {flags: min(behind(self._bench.cost_of(flags), first), _WORST) for flags in self._tried}

    def _ranked(self, among: list[Flags]) -> list[Flags]:
        """The shortest set for each binary. One quick trial may be lucky, so what its flags predict counts too."""
        losses, effects = self._losses(), self._effects.mean
        sets = {self._bench.binary(flags): flags for flags in sorted(among, key=len, reverse=True)}.values()
        return sorted(sets, key=lambda flags: 2 * losses[flags] + sum(effects[flag] for flag in flags))

    def _draw(self, pruning_steps: float) -> Flags:
        """A leader's flags, some at random, and those that seem to help; less those that seem to harm."""
        self._effects.update(self._losses(), _SWEEPS)
        draw, effects = self._random, self._effects.drawn
        level, *inherited = draw.choice(self._ranked(self._tried)[:_PARENTS])
        room = pruning_steps / _STEPS_A_FLAG
        count = math.ceil(min(draw.choice(_COUNTS), len(self._chances) / 8, room))
        flags = [flag for flag in inherited if draw.random() < _INHERITED]
        flags = sorted(flags, key=self._effects.mean.__getitem__)[: len(self.best) + int(room / 2)]
        for flag in sorted(self._due, key=self._due.__getitem__)[:count]:
            self._due[flag] += draw.uniform(0.5, 1.5) / self._chances[flag]
            flags.append(flag)
        flags += sorted((flag for flag in effects if effects[flag] < 0), key=effects.__getitem__, reverse=True)
        return with_flags((level,), (flag for flag in flags if effects[flag] <= 0))

    def _race(self, among: list[Flags]) -> Flags | None:
        """The leader that beats the best set, if one does side by side."""
        bench = self._bench
        others = [flags for flags in self._ranked(among) if bench.binary(flags) != bench.binary(self.best)][:_LEADERS]
        leaders = [flags for flags in others if behind(bench.cost_of(flags), bench.cost_of(self.best)) < _NEAR]
        while leaders:
            usual, *rounds = bench.side_by_side([self.best, *leaders])
            losses = {flags: median(map(behind, own, usual)) for flags, own in zip(leaders, rounds, strict=True)}
            ahead = sorted((flags for flags in leaders if losses[flags] < -_LEAST_GAIN), key=losses.__getitem__)
            if ahead and len(leaders) <= 2:
                return ahead[0]
            leaders = ahead[:2]
        return None
