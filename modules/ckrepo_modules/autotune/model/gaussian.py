"""A Gaussian process whose forecast for a fixed pool of candidates is updated one observation at a time.

Its covariance is a sum: Matérn 3/2 with a weight for each group of features, a quadratic in the log sizes, a linear
term in the hints, a constant, and noise.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import minimize

from ckrepo_modules.autotune.model.features import Features, Inputs
from ckrepo_modules.autotune.vectorised import Array

_LEAST_NOISE = 1e-3  # keeps the float32 forecasts stable
_MATERN, _QUADRATIC, _HINTS, _NOISE = range(-4, 0)  # places among the weights, after those of the groups


class Covariance:
    def __init__(self, features: Features) -> None:
        self._groups = features.groups
        # With more features, each must count for less, or all configurations would look unrelated.
        per_group = features.expected + math.log(8 / max(len(features.expected), 1))
        self._prior_mean = np.array([*per_group, 0, -1, -1, -4])
        self._prior_spread = np.array([*(1.5 for _ in per_group), 1, 1.5, 1.5, 1.5])
        self._set(self._prior_mean)

    def _set(self, log_weights: Array) -> None:
        self._log_weights = log_weights
        self._weights: list[float] = np.exp(log_weights).tolist()
        self.noise = self._weights[_NOISE] + _LEAST_NOISE

    def fit(self, inputs: Inputs, scores: Array) -> None:
        """Move the weights towards the most probable ones. `scores` may have a column for each of several costs."""
        scores = scores.reshape(len(scores), -1)
        near, logs, hints = (part.astype(float) for part in inputs)
        quadratic, linear = _quadratic(logs @ logs.T), hints @ hints.T

        def loss(log_weights: Array) -> tuple[float, Array]:
            weights = np.exp(log_weights)
            scaled = near * np.sqrt(weights[self._groups])
            squares = np.square(scaled)
            lengths = squares.sum(axis=1)
            matern, decay = _matern(lengths[:, None] + lengths - 2 * scaled @ scaled.T)
            terms = [matern, quadratic, linear, np.eye(len(scores))]
            matrix = 1 + _LEAST_NOISE * terms[-1] + sum(map(np.multiply, weights[_MATERN:], terms))
            root = np.linalg.cholesky(matrix)
            inverse_root = lapack.dtrtri(root, lower=True)[0]
            inverse = inverse_root.T @ inverse_root
            solved = inverse @ scores
            pull = scores.shape[1] * inverse - solved @ solved.T  # twice the loss's derivative by the matrix
            by_distance = -1.5 * weights[_MATERN] * pull * decay
            by_column = by_distance.sum(axis=1) @ squares - np.sum(by_distance @ scaled * scaled, axis=0)
            by_term = weights[_MATERN:] * [np.vdot(pull, term) / 2 for term in terms]
            gradient = np.concatenate([np.bincount(self._groups, by_column), by_term])
            surprise = (log_weights - self._prior_mean) / self._prior_spread
            value = (np.vdot(scores, solved) + surprise @ surprise) / 2 + scores.shape[1] * np.log(
                root.diagonal()
            ).sum()
            return value, gradient + surprise / self._prior_spread

        bounds, options = [(-12, 5)] * len(self._log_weights), {"maxiter": 15, "ftol": 1e-4}
        self._set(minimize(loss, self._log_weights, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)

    def scale(self, inputs: Inputs) -> Inputs:
        """Weigh the features, and add their squared length as a last column. The other methods take this form."""
        scaled = inputs.near * np.exp(self._log_weights[self._groups] / 2).astype(np.float32)
        return inputs._replace(near=np.column_stack([scaled, np.einsum("ij,ij->i", scaled, scaled)]))

    def between(self, few: Inputs, many: Inputs) -> Array:
        # |a - b|² = |a|² + (-2a, 1) · (b, |b|²)
        left = -2 * few.near
        left[:, -1] = 1
        matern, _ = _matern(left @ many.near.T + few.near[:, -1:])
        return self._total(matern, few.logs @ many.logs.T, few.hints @ many.hints.T if few.hints.size else 0)

    def variance(self, inputs: Inputs) -> Array:
        return self._total(1, np.square(inputs.logs).sum(axis=1), np.square(inputs.hints).sum(axis=1))

    def _total(self, matern: Any, logs: Array, hints: Any) -> Array:
        weights = self._weights
        total: Array = (
            weights[_MATERN] * matern + weights[_QUADRATIC] * _quadratic(logs) + (weights[_HINTS] * hints + 1)
        )
        return total

    def root(self, inputs: Inputs) -> Array:
        """The Cholesky factor of the observations' covariance."""
        near, logs, hints = (part.astype(float) for part in inputs)
        near[:, -1] = np.square(near[:, :-1]).sum(axis=1)
        exact = Inputs(near, logs, hints)
        return np.linalg.cholesky(self.between(exact, exact) + self.noise * np.eye(len(near)))


def _matern(squared_distance: Array) -> tuple[Array, Array]:
    distance = np.sqrt(3 * np.maximum(squared_distance, 0))
    decay = np.exp(-distance)
    return (1 + distance) * decay, decay


def _quadratic(products: Array) -> Array:
    return np.square(products + 0.5) / 2


class Forecast:
    """Observations are members of the pool. Adding one costs O(pool × observations), and needs no score yet."""

    def __init__(self, covariance: Covariance, pool: Inputs, observed: Array, room: int) -> None:
        self._covariance, self._pool = covariance, covariance.scale(pool)
        self.count = count = len(observed)
        self.capacity = count + room
        self._root = np.zeros((self.capacity, self.capacity))
        self._basis = np.empty((self.capacity, len(pool.near)), np.float32)  # root⁻¹ · covariance(observed, pool)
        seen = self._pool.take(observed)
        self._root[:count, :count] = root = covariance.root(seen)
        inverse_root = lapack.dtrtri(root, lower=True)[0].astype(np.float32)
        step = max(1, 2**16 // count)  # in pieces that stay in the cache
        for start in range(0, len(pool.near), step):
            piece = slice(start, start + step)
            self._basis[:count, piece] = inverse_root @ covariance.between(seen, self._pool.take(piece))
        basis = self._basis[:count]
        self._variance = covariance.variance(self._pool) - np.einsum("ij,ij->j", basis, basis)

    def observe(self, member: int) -> None:
        count, basis = self.count, self._basis
        line = basis[:count, member].copy()
        pivot = math.sqrt(max(self._variance[member], 0) + self._covariance.noise)
        self._root[count, : count + 1] = [*line, pivot]
        basis[count] = (
            self._covariance.between(self._pool.take([member]), self._pool)[0] - line @ basis[:count]
        ) / pivot
        self._variance -= np.square(basis[count])
        self.count += 1

    def predict(self, scores: Array) -> tuple[Array, Array]:
        """The pool's means and standard deviations. A score of NaN is not in yet, and is taken to be as forecast."""
        known = np.flatnonzero(~np.isnan(scores))
        weights = np.zeros(self.count, np.float32)
        weights[known] = solve_triangular(self._root[known][:, known], scores[known], lower=True, check_finite=False)
        return weights @ self._basis[: self.count], np.sqrt(np.maximum(self._variance, 1e-6))
