"""How much of the variation in a sample each factor explains on its own."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckrepo_modules.compare.lead import Floats
from ckrepo_modules.compare.series import in_order

_MOST_LEVELS = 32  # of a factor; beyond this, neighbouring values share one
_ROUNDS = 40
_TINY = 1e-9


def shares_of(values: Floats, factors: Sequence[Sequence[Any]]) -> list[float]:
    """For each factor, the variance of its main effect as a share of all variance. They add up to at most 1.

    A search dwells on good values, and on several at once. So all effects are fitted together, which keeps one from
    taking another's credit, and a factor's levels count alike, however often each was tried.
    """
    if not np.ptp(values) > 0:
        return [0.0] * len(factors)
    if len(factors) == 1 and len(set(factors[0])) == len(values):  # nothing else tells the values apart
        return [1.0]
    effects, unexplained = _fit((values - values.mean()) / values.std(), list(map(_levels, factors)))
    variances = [float(effect.var()) for effect in effects]
    return [variance / (sum(variances) + unexplained) for variance in variances]


def _levels(factor: Sequence[Any]) -> NDArray[np.int_]:
    distinct = in_order(factor)
    width = math.ceil(len(distinct) / _MOST_LEVELS)
    places = {value: place // width for place, value in enumerate(distinct)}
    return np.array(list(map(places.__getitem__, factor)))


def _fit(values: Floats, levels: list[NDArray[np.int_]]) -> tuple[list[Floats], float]:
    """Each factor's effects in an additive model, and the variance that is left.

    It is ridge regression with a penalty for each factor, set by the evidence (MacKay's updates), so a factor with
    many levels gets no credit for fitting noise.
    """
    levels = [np.zeros(len(values), int), *levels]  # the mean
    sizes = [int(own.max()) + 1 for own in levels]
    starts = np.cumsum([0, *sizes])
    columns, count = np.array(levels) + starts[:-1, None], starts[-1]
    gram = sum(np.bincount((own * count + columns).ravel(), minlength=count**2) for own in columns)
    gram = np.reshape(gram, (count, count))
    sums = np.bincount(columns.ravel(), np.tile(values, len(levels)), count)
    spreads, noise = np.ones(len(levels)), 0.5
    for _ in range(_ROUNDS):
        spreads[0] = 100
        penalties = noise / np.repeat(spreads, sizes)
        inverse = np.linalg.inv(gram + np.diag(penalties))
        weights = inverse @ sums
        freedoms = np.add.reduceat(1 - penalties * inverse.diagonal(), starts[:-1])
        spreads = np.maximum(np.add.reduceat(weights**2, starts[:-1]) / np.maximum(freedoms, _TINY), _TINY)
        squares = len(values) - 2 * weights @ sums + weights @ gram @ weights
        noise = max(float(squares / max(len(values) - freedoms.sum(), 0.1)), 1e-5)
    return np.split(weights, starts[1:-1])[1:], noise
