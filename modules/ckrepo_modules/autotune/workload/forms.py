"""The forms of a rule: a decision tree, a vote of the nearest shapes, and one pick with a list of exceptions.

Each is fitted to `losses`, with a row for each shape and a column for each thing to pick, already weighted.
`scores` ranks the configurations for other shapes; less is better. Shapes are known by their places in the features.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ckrepo_modules.autotune.vectorised import Array
from ckrepo_modules.autotune.workload.features import Feature, values_of
from ckrepo_modules.experiment.rules import ALMOST_ONE, ALWAYS
from ckrepo_modules.experiment.storage.records import Neighbours


class Tree(NamedTuple):
    totals: Array
    feature: Feature | None = None
    between: tuple[float, float] = (0, 0)
    sides: tuple["Tree", ...] = ()

    @classmethod
    def fit(cls, features: Sequence[Feature], shapes: Array, losses: Array, depth: int, least_gain: float) -> "Tree":
        """A split is kept if the part of the tree below it gains `least_gain` for each leaf that it adds."""
        leaf = cls(losses.sum(axis=0))
        if not (depth and features and leaf.loss > least_gain and len(shapes) > 1):
            return leaf
        values = np.array([feature.values[shapes] for feature in features])
        orders = values.argsort(axis=1, kind="stable")
        values = np.take_along_axis(values, orders, axis=1)
        below = losses[orders].cumsum(axis=1)[:, :-1]
        costs = below.min(axis=2) + (leaf.totals - below).min(axis=2)
        costs[values[:, 1:] == values[:, :-1]] = np.inf
        if costs.min() == np.inf:
            return leaf
        which, at = np.unravel_index((costs <= costs.min() + 1e-9).argmax(), costs.shape)  # the simplest feature
        parts = np.split(orders[which], [at + 1])
        sides = tuple(cls.fit(features, shapes[part], losses[part], depth - 1, least_gain) for part in parts)
        tree = cls(leaf.totals, features[which], (float(values[which, at]), values[which, at + 1]), sides)
        return tree if leaf.loss - tree.loss > least_gain * (tree.leaves - 1) else leaf

    @property
    def loss(self) -> float:
        return sum(side.loss for side in self.sides) if self.sides else float(self.totals.min())

    @property
    def leaves(self) -> int:
        return sum(side.leaves for side in self.sides) or 1

    def scores(self, shapes: Array) -> Array:
        if not self.feature:
            return np.tile(self.totals, (len(shapes), 1))
        low = self.feature.values[shapes] <= np.sqrt(self.between).prod()
        return np.where(low[:, None], *(side.scores(shapes) for side in self.sides))

    def branches(self, conditions: tuple[str, ...] = ()) -> Iterator[tuple[str, Array]]:
        """Each condition, with its scores. It need not repeat what those before it have ruled out."""
        if self.feature:
            yield from self.sides[0].branches((*conditions, self.feature.below(*map(float, self.between))))
            yield from self.sides[1].branches(conditions)
        else:
            yield " and ".join(conditions) or ALWAYS, self.totals


class Exceptions(NamedTuple):
    """One pick, except at the tuned shapes where another did better."""

    conditions: list[str]  # each holds at one shape
    losses: Array
    usual: int

    def branches(self) -> Iterator[tuple[str, Array]]:
        rows = zip(self.conditions, self.losses, strict=True)
        yield from ((here, row) for here, row in rows if row.min() < row[self.usual])
        totals = self.losses.sum(axis=0)
        totals[self.usual] = -1
        yield ALWAYS, totals


class Vote(NamedTuple):
    """With `waves`, one for each configuration, the shapes vote on the time of a wave, and not on the loss.

    A tile that only just fills the device is the best at one size and the worst at the next, which no neighbour shows.
    """

    axes: tuple[Feature, ...]
    power: int
    shapes: Array
    losses: Array
    waves: tuple[Feature, ...] = ()

    def scores(self, shapes: Array, *, without_itself: bool = False) -> Array:
        logs = np.log([axis.values for axis in self.axes])
        apart = np.abs(logs[:, shapes, None] - logs[:, None, self.shapes]).sum(axis=0)
        votes = (np.exp(np.minimum(apart, 50)) - ALMOST_ONE) ** -self.power
        if without_itself:
            np.fill_diagonal(votes, 0)
        scores: Array = votes @ self.losses
        return scores * values_of(self.waves, shapes) if self.waves else scores

    def neighbours(self) -> Neighbours:
        digits = 5 if self.waves else 3
        near: Neighbours = {
            "axes": [axis.axis for axis in self.axes],
            "power": self.power,
            "places": np.array([axis.values[self.shapes] for axis in self.axes]).T.tolist(),
            "losses": [[float(f"{loss:.{digits}g}") for loss in row] for row in self.losses.tolist()],
        }
        if self.waves:
            near["waves"] = [one.text for one in self.waves]
        return near
