"""One line of search over all variants, with its own view of the results."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import chain

import numpy as np

from ckrepo_modules.autotune.grid import Grid
from ckrepo_modules.autotune.model.hints import Hints
from ckrepo_modules.autotune.model.scores import normal_scores, relative_speeds
from ckrepo_modules.autotune.model.surrogate import Row, Surrogate
from ckrepo_modules.autotune.strategy import Configuration, Search, Space
from ckrepo_modules.autotune.vectorised import Array

_RANDOM_FIRST = 5  # of each variant, where nothing is known of it
_FEWEST_RESULTS = 3  # that a model is fitted to


class Lane:
    def __init__(
        self,
        search: Search,
        rng: np.random.Generator,
        hints: Mapping[str, Hints] | None = None,
        surrogate: Callable[[str, Grid, np.random.Generator], Surrogate] | None = None,
    ) -> None:
        space = search.space
        self._space, self._rng, self._hints = space, rng, hints or {}
        self._costs: dict[str, dict[Row, float]] = {variant: {} for variant in space.grids}  # NaN: in flight
        self._random: dict[str, Iterator[Configuration]] = {
            variant: chain(
                [one for one in search.defaults if one.variant == variant], Space({variant: grid}).shuffled(rng)
            )
            for variant, grid in space.grids.items()
        }
        self._new_surrogate = surrogate or (lambda variant, grid, rng: Surrogate(grid, rng, self._hints.get(variant)))
        self._surrogates: dict[str, Surrogate] = {}

    def knows(self, configuration: Configuration) -> bool:
        return configuration.choices in self._costs[configuration.variant]

    def note(self, configuration: Configuration, cost: float) -> None:
        self._costs[configuration.variant][configuration.choices] = cost

    def propose(self) -> Configuration | None:
        costs = {variant: np.fromiter(tried.values(), float) for variant, tried in self._costs.items()}
        open_variants = [variant for variant, grid in self._space.grids.items() if len(costs[variant]) < grid.size]
        shares = _shares_used(costs)
        within = [variant for variant in open_variants if shares[variant] <= 1]
        beyond = sorted((variant for variant in open_variants if variant not in within), key=shares.__getitem__)
        for variants in (within, *([variant] for variant in beyond)):
            if proposal := self._propose_among(variants, costs):
                return proposal
        return None

    def _propose_among(self, variants: list[str], costs: Mapping[str, Array]) -> Configuration | None:
        for variant in sorted(variants, key=lambda variant: len(costs[variant])):
            if len(costs[variant]) < (_FEWEST_RESULTS if variant in self._hints else _RANDOM_FIRST):
                return self._draw(variant)
        modelled = [variant for variant in variants if _can_be_modelled(costs[variant])]
        proposals = []
        if modelled:
            scores, best = _scores_of(costs)
            for variant in modelled:
                if variant not in self._surrogates:
                    self._surrogates[variant] = self._new_surrogate(variant, self._space.grids[variant], self._rng)
                tried = dict(zip(self._costs[variant], scores[variant].tolist(), strict=True))
                if found := self._surrogates[variant].propose(tried, best):
                    proposals.append((found[0], Configuration(variant, found[1])))
        # A variant that has only failed so far is sampled on. One whose results are on their way can wait for them.
        blank = [one for one in variants if one not in modelled and not (proposals and np.isnan(costs[one]).any())]
        for variant in sorted(blank, key=lambda variant: len(costs[variant])):
            if drawn := self._draw(variant):
                return drawn
        return max(proposals)[1] if proposals else None

    def _draw(self, variant: str) -> Configuration | None:
        return next((configuration for configuration in self._random[variant] if not self.knows(configuration)), None)


def _can_be_modelled(costs: Array) -> bool:
    return bool(np.count_nonzero(~np.isnan(costs)) >= _FEWEST_RESULTS and np.isfinite(costs).any())


def _scores_of(costs: Mapping[str, Array]) -> tuple[dict[str, Array], float]:
    """Scores on one scale for all variants, and the best of them. A failure stays infinite."""
    together = np.concatenate(list(costs.values()))
    known = np.isfinite(together)
    together[known] = normal_scores(together[known])
    parts = np.split(together, np.cumsum([len(part) for part in costs.values()])[:-1])
    return dict(zip(costs, parts, strict=True)), together[known].min()


def _shares_used(costs: Mapping[str, Array]) -> dict[str, float]:
    """Ranks hide how far behind a variant is. So one whose best is k times slower gets one evaluation in k."""
    bests = np.array([np.fmin.reduce(part, initial=math.inf) for part in costs.values()])
    total = sum(map(len, costs.values()))
    shares = {}
    for (variant, part), speed in zip(costs.items(), relative_speeds(bests, bests.min()), strict=True):
        failures = np.isinf(part).sum()
        shares[variant] = len(part) / (speed or 1 / (1 + failures)) / max(total, 1)
        if len(part) and np.isnan(part).all() and variant != next(iter(costs)):
            shares[variant] = math.inf  # it may be hopeless, so its first result is awaited
    return shares
