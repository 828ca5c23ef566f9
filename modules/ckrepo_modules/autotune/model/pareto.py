"""Searches for a Pareto front. Proposals take turns: one for a cost's best, and one to add volume to the front."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from threadpoolctl import ThreadpoolController

from ckrepo_modules.autotune.grid import Grid
from ckrepo_modules.autotune.model.gaussian import Forecast
from ckrepo_modules.autotune.model.lane import Lane
from ckrepo_modules.autotune.model.scores import log_scores
from ckrepo_modules.autotune.model.surrogate import Row, Surrogate, expected_improvements
from ckrepo_modules.autotune.strategy import Configuration, Search
from ckrepo_modules.autotune.vectorised import Array
from ckrepo_modules.common.front import front_of

_RAYS, _FEW_RAYS = 64, 12
_HOPES = {0: 0.38, 1: 0.24, 2: 0.06, 3: 0.006}  # standard deviations better than forecast -> how likely that is
_BEYOND = 0.2  # of the front's range: how far past its worst the volume counts
_LEAST_RANGE = 0.2  # of that between the best and the median, while the front is one point or nearly
_A_GAIN, _PATIENCE = 0.03, 10  # a search has stalled if no cost's best has gained that much in so many proposals
_EXCHANGED = 3  # leaders around which a stalled search looks
_MOST_WEIGHED = 200  # candidates for each of two degrees of hope


class _Front:
    """Volumes are summed along rays from a corner beyond the front's worst, which works for any number of costs."""

    def __init__(self, costs: Array, rng: np.random.Generator) -> None:
        self.scores = np.column_stack(list(map(log_scores, costs.T)))
        self._sorted = np.sort(self.scores, axis=0).T, np.sort(costs, axis=0).T
        self.members = front_of(dict(enumerate(costs.tolist())))
        best, worst = costs.min(axis=0), costs[self.members].max(axis=0)
        ranges = np.maximum(worst - best, _LEAST_RANGE * (np.median(costs, axis=0) - best))
        self._ranges = np.where(ranges > 0, ranges, 1)
        self._corner = best + (1 + _BEYOND) * self._ranges
        rays = np.abs(rng.normal(size=(_RAYS, costs.shape[1]))) + 1e-3
        self._steps = (np.linalg.norm(rays, axis=1, keepdims=True) / rays).T
        self.reach = self.lengths(costs[self.members]).max(axis=0)

    def lengths(self, costs: Array, rays: int = _RAYS) -> Array:
        """How far along each ray each result reaches. It is negative for one that lies behind the corner."""
        gains = (self._corner - costs) / self._ranges
        lengths: Array = np.minimum.reduce(list(map(np.outer, gains.T, self._steps[:, :rays])))
        return lengths

    def nearness(self, costs: Array) -> Array:
        """A quick estimate that is about 1 on the front, and less behind it."""
        nearness: Array = (self.lengths(costs, _FEW_RAYS) / self.reach[:_FEW_RAYS]).max(axis=1)
        return nearness

    def costs_at(self, scores: Array) -> Array:
        """Beyond the best so far, costs go on falling as they do among the best third."""
        columns = []
        for wanted, known, costs in zip(scores.T, *self._sorted, strict=True):
            third = len(costs) // 3
            slope = (costs[third] - costs[0]) / ((known[third] - known[0]) or 1)
            columns.append(np.interp(wanted, known, costs) + slope * np.minimum(wanted - known[0], 0))
        return np.column_stack(columns)


class ParetoSearch:
    def __init__(self, search: Search) -> None:
        self._lane = Lane(search, search.rng, surrogate=partial(_FrontSurrogate, self))
        self._threads, self._rng, self._asked = ThreadpoolController(), search.rng, 0
        self._gained_at, self._least = 0, np.full(search.objectives, math.inf)
        self._working: dict[Configuration, Sequence[float]] = {}
        self.scores: dict[Configuration, Array] = {}

    @property
    def turn(self) -> int | None:
        """The cost whose best is sought, or None for volume."""
        return None if self._asked % 2 else self._asked // 2 % self.front.scores.shape[1]

    @property
    def has_stalled(self) -> bool:
        return self._asked - self._gained_at > _PATIENCE

    def ask(self) -> Configuration | None:
        if len(self._working) > len(self.scores):
            self._rank()
        with self._threads.limit(limits=1):
            configuration = self._lane.propose()
        if configuration:
            self._lane.note(configuration, math.nan)
            self._asked += 1
        return configuration

    def _rank(self) -> None:
        """The lane shares out turns by one cost, and looks around its leaders: the front's ends and newest members."""
        costs = np.array(list(self._working.values()), float)
        self.front = front = _Front(costs, self._rng)
        self.scores = dict(zip(self._working, front.scores, strict=True))
        behind = np.maximum(1 - front.nearness(costs), 1e-3)
        behind[front.members] = 1e-9 * (len(costs) - np.array(front.members))
        behind[costs.argmin(axis=0)] = 1e-10
        behind[max(front.members)] = 0
        for known, cost in zip(self._working, behind.tolist(), strict=True):
            self._lane.note(known, 1 + cost)

    def tell_all(self, configuration: Configuration, costs: Sequence[float]) -> None:
        if sum(costs) < math.inf:
            self._working[configuration] = costs
            if (np.add(costs, _A_GAIN * np.abs(costs)) < self._least).any():
                self._gained_at, self._least = self._asked, np.minimum(self._least, costs)
        else:
            self._lane.note(configuration, math.inf)


class _FrontSurrogate(Surrogate):
    """One covariance serves all the costs."""

    leaders = 8

    def __init__(self, search: ParetoSearch, variant: str, grid: Grid, rng: np.random.Generator) -> None:
        super().__init__(grid, rng)
        self._search, self._variant = search, variant

    def _targets(self, tried: list[Row], values: Array) -> Array:
        search, unknown = self._search, np.full(self._search.front.scores.shape[1], np.nan)
        configurations = [Configuration(self._variant, row) for row in tried]
        self._tried = tried
        return np.array([search.scores.get(one, unknown) for one in configurations])

    def _improvements(self, forecast: Forecast, targets: Array, awaited: Array, best: float) -> tuple[Array, Array]:
        forecasts, turn = [forecast.predict(own) for own in targets.T], self._search.turn
        means, spreads = np.column_stack([one[0] for one in forecasts]), forecasts[0][1]
        if turn is None:
            return self._volumes(means, spreads[:, None], awaited)
        best = min(self._search.front.scores[:, turn].min(), means[awaited, turn].min(initial=math.inf))
        untried = self._untried
        if self._search.has_stalled and (exchanges := untried & self._exchanges(targets[:, turn])).any():
            untried = exchanges
        return expected_improvements(best - means[:, turn], spreads, untried)

    def _exchanges(self, scores: Array) -> Array:
        """Which candidates differ from one of the best in two sizes, and keep their product.

        At a limit of the device, either change alone fails or loses, so the model learns nothing good of the pair.
        """
        best = self._places([self._tried[self._observed[at]] for at in np.argsort(scores)[:_EXCHANGED]])
        steps = self._inputs.logs - self._inputs.logs[best, None]
        exchanges = (np.count_nonzero(steps, axis=2) == 2) & (np.abs(steps.sum(axis=2)) < 1e-4)
        return np.asarray(exchanges.any(axis=0))

    def _volumes(self, means: Array, spreads: Array, awaited: Array) -> tuple[Array, Array]:
        front, hopeful = self._search.front, np.flatnonzero(self._untried)
        reach = np.vstack([front.reach, front.lengths(front.costs_at(means[awaited]))]).max(axis=0)
        if len(hopeful) > 2 * _MOST_WEIGHED:
            nearness = [front.nearness(front.costs_at((means - hope * spreads)[hopeful])) for hope in (0.5, 2.5)]
            hopeful = hopeful[np.union1d(*(np.argpartition(-one, _MOST_WEIGHED)[:_MOST_WEIGHED] for one in nearness))]
        added, power = np.zeros(len(hopeful)), means.shape[1]
        for hope, chance in _HOPES.items():
            lengths = front.lengths(front.costs_at(means[hopeful] - hope * spreads[hopeful]))
            added += chance * (np.maximum(lengths, reach) ** power - reach**power).mean(axis=1)
        return hopeful, added + 1e-9 * np.exp((lengths / reach).max(axis=1).clip(-50, 1))  # or else the nearest miss
