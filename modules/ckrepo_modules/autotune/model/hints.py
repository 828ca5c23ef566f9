"""What other devices and problem sizes say about a space."""

from collections.abc import Sequence

import numpy as np

from ckrepo_modules.autotune.grid import Grid, distinct_rows, find_keys
from ckrepo_modules.autotune.model.features import Features
from ckrepo_modules.autotune.model.gaussian import Covariance, Forecast
from ckrepo_modules.autotune.model.scores import relative_speeds, worth_fitting
from ckrepo_modules.autotune.strategy import Configuration, Experience
from ckrepo_modules.autotune.vectorised import Array, row_keys

_FAVOURITES = 256  # of each source
_LEAST_SPEED = 0.01  # so that one failure does not outvote all other sources


class _Source:
    """One source's relative speeds for one variant: recorded ones, and a forecast for the others."""

    def __init__(self, grid: Grid, rows: Array, speeds: Array) -> None:
        self._grid = grid
        self._keys, first = np.unique(row_keys(rows), return_index=True)
        self._rows, self._speeds = rows[first], speeds[first]
        self.favourites = self._rows[np.argsort(-self._speeds, kind="stable")[:_FAVOURITES]]
        self.mean, self.spread = self._speeds.mean(), self._speeds.std() or 1.0
        self._model: tuple[Features, Covariance, Array] | None = None

    def speeds(self, rows: Array) -> Array:
        places = find_keys(self._keys, row_keys(rows))
        speeds: Array = self._speeds[places]
        if (places < 0).any():
            # What was never measured there is not to outrank what was.
            speeds[places < 0] = np.clip(self._forecast(rows[places < 0]), 0, 0.99 * self._speeds.max())
        return speeds

    def _forecast(self, rows: Array) -> Array:
        scores = (self.mean - self._speeds) / self.spread
        if self._model is None:
            features, fitted = Features(self._grid), worth_fitting(scores, np.random.default_rng(0))
            self._model = features, Covariance(features), fitted
            self._model[1].fit(features.encode(self._rows[fitted]), scores[fitted])
        features, covariance, fitted = self._model
        pool = features.encode(np.vstack([self._rows[fitted], rows]))
        means, _ = Forecast(covariance, pool, np.arange(len(fitted)), room=0).predict(scores[fitted])
        return self.mean - self.spread * means[len(fitted) :]  # type: ignore[no-any-return]


class Hints:
    """One variant's sources."""

    def __init__(self, variant: str, grid: Grid, experience: Sequence[Experience]) -> None:
        self._variant = variant
        self.sources = [
            _Source(grid, one.rows[variant], relative_speeds(one.costs[variant], _least_cost(one)))
            for one in experience
            if variant in one.rows
        ]
        self.favourites = distinct_rows(np.vstack([grid.as_rows([]), *(one.favourites for one in self.sources)]))

    def scores(self, rows: Array) -> Array:
        """A column for each source, standardised; less is better."""
        columns = [(source.mean - source.speeds(rows)) / source.spread for source in self.sources]
        return np.array(columns).reshape(-1, len(rows)).T

    def ranked(self) -> list[tuple[float, Configuration]]:
        """The favourites, each with its mean log slowdown."""
        if not self.sources:
            return []
        speeds = np.maximum([source.speeds(self.favourites) for source in self.sources], _LEAST_SPEED)
        slowdowns, rows = (-np.log(speeds).mean(axis=0)).tolist(), self.favourites.tolist()
        return [(slow, Configuration(self._variant, tuple(row))) for slow, row in zip(slowdowns, rows, strict=True)]


def _least_cost(experience: Experience) -> float:
    return float(min(costs.min() for costs in experience.costs.values()))


def openings(experience: Sequence[Experience], hints: Sequence[Hints], count: int) -> list[Configuration]:
    """What to try first: the best on average, each source's best, then good ones that differ from those."""
    ranked = [configuration for _, configuration in sorted(pair for one in hints for pair in one.ranked())]
    chosen = list(dict.fromkeys([*ranked[:1], *map(_best_of, experience)]))
    for candidate in ranked:
        if len(chosen) >= count:
            break
        rivals = (other.choices for other in chosen if other.variant == candidate.variant)
        if all(np.not_equal(choices, candidate.choices).sum() >= 2 for choices in rivals):
            chosen.append(candidate)
    return chosen


def _best_of(experience: Experience) -> Configuration:
    least = _least_cost(experience)
    return min(
        Configuration(variant, tuple(row))
        for variant, costs in experience.costs.items()
        for row in experience.rows[variant][costs == least].tolist()
    )
