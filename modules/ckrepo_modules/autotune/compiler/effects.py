"""What each flag does to the cost, as far as the sets that were tried show.

Most flags do nothing to a given program, so this is a linear regression with a spike-and-slab prior. It is sampled
and not solved, so a flag in doubt is sometimes taken for a gain, and tried again.
"""

import math
import random
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

from ckrepo_modules.autotune.compiler.space import Flags

_SPREAD = 0.2  # of the effect of a flag that has one, in log cost
_LEAST_NOISE = 0.02
_MEMORY = 0.9  # of the running mean over sweeps


class Effects:
    """`chances` is how likely each flag is to matter. `drawn` is one plausible set of effects, `mean` their mean."""

    def __init__(self, chances: Mapping[str, float], draw: random.Random) -> None:
        self._chances, self._random = chances, draw
        self.drawn: dict[str, float] = defaultdict(float)
        self.mean: dict[str, float] = defaultdict(float)

    def update(self, losses: Mapping[Flags, float], sweeps: int) -> None:
        """Gibbs sampling, which goes on from the last effects."""
        rows = defaultdict(list)
        for row, flags in enumerate(losses):
            for flag in flags:
                rows[flag].append(row)
        left = [loss - sum(self.drawn[flag] for flag in flags) for flags, loss in losses.items()]
        for _ in range(sweeps):
            level = fmean(left)
            left = [one - level for one in left]
            noise = _LEAST_NOISE**2 + fmean(one * one for one in left)
            for flag in filter(self._chances.__contains__, rows):
                own, old = rows[flag], self.drawn[flag]
                new = self._effect(flag, sum(left[row] for row in own) + old * len(own), len(own), noise)
                for row in own if new != old else ():
                    left[row] += old - new
                self.drawn[flag], self.mean[flag] = new, _MEMORY * self.mean[flag] + (1 - _MEMORY) * new

    def _effect(self, flag: str, total: float, count: int, noise: float) -> float:
        """`total` is what the other flags leave unexplained in the `count` sets that have this one."""
        variance = 1 / (count / noise + _SPREAD**-2)
        mean, chance = variance * total / noise, self._chances[flag]
        odds = chance / (1 - chance) * math.sqrt(variance) / _SPREAD * math.exp(min(mean**2 / variance / 2, 50))
        return self._random.gauss(mean, math.sqrt(variance)) if self._random.random() * (1 + odds) < odds else 0.0
