"""The model of one variant, which names its most promising configuration."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import ndtr

from ckrepo_modules.autotune.grid import Grid, distinct_rows, find_keys
from ckrepo_modules.autotune.model.failures import Failures
from ckrepo_modules.autotune.model.features import Features
from ckrepo_modules.autotune.model.gaussian import Covariance, Forecast
from ckrepo_modules.autotune.model.hints import Hints
from ckrepo_modules.autotune.model.scores import worth_fitting
from ckrepo_modules.autotune.vectorised import Array, row_keys

Row = tuple[int, ...]

_MOST_CANDIDATES = 24_000  # a larger variant is forecast in part: a sample, and the surroundings of its leaders
_MOST_CELLS = 2**22  # candidates times features
_REFIT_GROWTH = 1.25
_MOST_FAILURES = 96  # the latest ones are learnt from
_MOST_DOUBTED = 300  # leading candidates whose chance of a failure is forecast, and as many of the others
_MOST_UPDATES = 96  # between two fits


class Surrogate:
    leaders = 4  # whose surroundings are forecast

    def __init__(self, grid: Grid, rng: np.random.Generator, hints: Hints | None = None) -> None:
        self._grid, self._rng, self._hints = grid, rng, hints
        self._features = Features(grid, len(hints.sources) if hints else 0)
        self._covariance = Covariance(self._features)
        self._failures = Failures(self._features)
        self._most = min(_MOST_CANDIDATES, _MOST_CELLS // (len(self._features.groups) + 1))
        self._whole = grid.size == grid.listed <= self._most
        self._forecast: Forecast | None = None
        self._refit_at = 0
        self._taken = 0  # how many of the tried rows the forecast knows of
        self._leader: Row = ()
        self._promising: list[Row] = []

    def propose(self, scores: Mapping[Row, float], best: float) -> tuple[float, Row] | None:
        """The untried row with the largest expected improvement on `best`, and that improvement.

        `scores` holds the tried rows, always in the order they were tried, with NaN for those still in flight
        and infinity for those that failed.
        """
        tried, values = list(scores), np.fromiter(scores.values(), float)
        forecast = self._catch_up(tried, values)
        if not self._untried.any() and not self._whole:
            forecast = self._rebuild(tried, values, refit=False)
        if not self._untried.any():
            return None
        awaited = self._places([tried[at] for at in self._observed if math.isnan(values[at])])
        targets = self._targets(tried, values)[self._observed]
        hopeful, improvements = self._improvements(forecast, targets, awaited, best)
        if np.isinf(values).any():
            leading = _thinned(np.argsort(-improvements, kind="stable"))
            hopeful = hopeful[leading]
            improvements = improvements[leading] * self._chances(tried, values, hopeful)
        if not self._whole:
            self._promising = list(map(tuple, self._pool[hopeful[np.argsort(-improvements)[:8]]].tolist()))
        return improvements.max(), tuple(self._pool[hopeful[improvements.argmax()]].tolist())

    def _chances(self, tried: list[Row], values: Array, candidates: Array) -> Array:
        settled = [at for at in self._observed if not math.isnan(values[at])]
        places = self._places([tried[at] for at in settled])
        return self._failures.chances(self._inputs, places, np.isinf(values[settled]), candidates)

    def _targets(self, tried: list[Row], values: Array) -> Array:
        """What is forecast, with a row for each tried one, and NaN where it is not known."""
        return np.where(np.isinf(values), np.nan, values)

    def _improvements(self, forecast: Forecast, targets: Array, awaited: Array, best: float) -> tuple[Array, Array]:
        """The places of the candidates that stand a chance, and what each is expected to gain."""
        means, spreads = forecast.predict(targets)
        return expected_improvements(min(best, means[awaited].min(initial=best)) - means, spreads, self._untried)

    def _catch_up(self, tried: list[Row], values: Array) -> Forecast:
        forecast, new = self._forecast, tried[self._taken :]
        if forecast is None or np.isfinite(values).sum() >= self._refit_at:
            return self._rebuild(tried, values, refit=True)
        places = self._places(new)
        moved = not self._whole and tried[np.nanargmin(values)] != self._leader
        if moved or forecast.count + len(new) > forecast.capacity or (places < 0).any():
            return self._rebuild(tried, values, refit=False)
        for place in places:
            forecast.observe(place)
        self._untried[places] = False
        self._observed += range(self._taken, len(tried))
        self._taken = len(tried)
        return forecast

    def _rebuild(self, tried: list[Row], values: Array, *, refit: bool) -> Forecast:
        known = np.flatnonzero(np.isfinite(values))
        fitted = known[worth_fitting(values[known], self._rng)]
        failed = np.flatnonzero(np.isinf(values))[-_MOST_FAILURES:]
        self._observed: list[int] = np.concatenate([fitted, failed, np.flatnonzero(np.isnan(values))]).tolist()
        leaders = [tried[at] for at in np.argsort(values, kind="stable")[: self.leaders]]
        if self._forecast is None or not self._whole:
            self._choose_pool([tried[at] for at in self._observed], leaders)
        places = self._places(tried)
        self._untried = np.ones(len(self._pool), bool)
        self._untried[places[places >= 0]] = False
        if refit:
            targets = self._targets(tried, values).reshape(len(tried), -1)
            self._covariance.fit(self._inputs.take(places[fitted]), targets[fitted])
            self._refit_at = len(known) + int(np.clip(len(known) * (_REFIT_GROWTH - 1), 2, _MOST_UPDATES))
        self._taken, self._leader = len(tried), leaders[0]
        self._forecast = Forecast(self._covariance, self._inputs, places[self._observed], room=2 * _MOST_UPDATES)
        return self._forecast

    def _choose_pool(self, observed: list[Row], leaders: list[Row]) -> None:
        grid = self._grid
        parts = [grid.sample(self._most if self._whole else self._most // 8, self._rng)]
        if not self._whole:
            near = grid.neighbours([*leaders, *self._promising])
            further = grid.neighbours(self._rng.permutation(grid.neighbours(leaders[:1]))[:32].tolist())
            parts += [self._rng.permutation(rows)[: self._most // 8] for rows in (near, further)]
            parts += [grid.as_rows([*observed, *self._promising]), *([self._hints.favourites] if self._hints else [])]
        self._pool = distinct_rows(np.vstack(parts))
        self._keys = row_keys(self._pool)
        self._inputs = self._features.encode(self._pool, self._hints.scores(self._pool) if self._hints else None)

    def _places(self, rows: list[Row]) -> Array:
        return find_keys(self._keys, row_keys(self._grid.as_rows(rows)))


def _thinned(ranking: Array) -> Array:
    """The first ones, and ever fewer of the later ones, which matter when all the first would fail."""
    later = np.unique(np.geomspace(_MOST_DOUBTED, max(len(ranking), _MOST_DOUBTED), _MOST_DOUBTED).astype(int))
    return np.append(ranking[:_MOST_DOUBTED], ranking[later[(later >= _MOST_DOUBTED) & (later < len(ranking))]])


def expected_improvements(margins: Array, spreads: Array, untried: Array) -> tuple[Array, Array]:
    """`margins` are how far each forecast is ahead of the best."""
    gains = margins / spreads
    gains[~untried] = -np.inf
    # Most candidates stand no chance, and are spared the costly functions.
    hopeful = np.flatnonzero(gains >= min(gains.max() - 1.5, -2.5))
    gain = gains[hopeful].astype(float)
    return hopeful, spreads[hopeful] * (gain * ndtr(gain) + np.exp(-gain * gain / 2) / math.sqrt(2 * math.pi))
