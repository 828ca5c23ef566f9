"""Forecasts which configurations fail.

The best often lie next to those that need too much of the device, so a failure says nothing about the cost. Other
tunables decide it than decide the cost, so it has a Gaussian process of its own. That learns failures of any shape
near those it has seen, and a plane rules out the far side of a limit.
"""

import numpy as np
from scipy.special import expit, ndtr

from ckrepo_modules.autotune.model.features import Features, Inputs
from ckrepo_modules.autotune.model.gaussian import Covariance, Forecast
from ckrepo_modules.autotune.vectorised import Array

_REFIT_GROWTH = 1.25
_RIDGE = 0.003
_NEWTON_STEPS = 8


class Failures:
    def __init__(self, features: Features) -> None:
        self._covariance, self._refit_at = Covariance(features), 0.0

    def chances(self, pool: Inputs, tried: Array, failed: Array, candidates: Array) -> Array:
        """How likely each candidate is to work. `tried` and `candidates` are places in the pool."""
        labels = np.where(failed, -1.0, 1.0)
        if (progress := len(tried) + 4 * failed.sum()) >= self._refit_at:  # a failure teaches more than a success
            self._covariance.fit(pool.take(tried), labels)
            self._refit_at = _REFIT_GROWTH * progress
        forecast = Forecast(self._covariance, pool.take(np.append(tried, candidates)), np.arange(len(tried)), room=0)
        means, spreads = (part[len(tried) :] for part in forecast.predict(labels))
        chances: Array = ndtr(means / np.sqrt(spreads**2 + self._covariance.noise))
        return chances * _within_limit(pool.logs[tried], ~failed, pool.logs[candidates])


def _within_limit(logs: Array, worked: Array, candidates: Array) -> Array:
    """A logistic regression. A device limits products of sizes, so a limit is a plane among their logarithms."""
    known, others = (np.column_stack([one, np.ones(len(one))]) for one in (logs, candidates))
    weights, ridge = np.zeros(known.shape[1]), _RIDGE * np.eye(known.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = expit(known @ weights)
        curvature = known.T * (chances * (1 - chances)) @ known + ridge
        weights += np.linalg.solve(curvature, known.T @ (worked - chances) - ridge @ weights)
    return expit(others @ weights)  # type: ignore[no-any-return]
