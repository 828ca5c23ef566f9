"""Chooses the configurations to keep and the form of the rule, and finds what that loses on shapes it has not seen.

A loss is how much worse a configuration is than the shape's own best: 0.1 is 10%. It is NaN where that is not valid.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ckrepo_modules.autotune.vectorised import Array
from ckrepo_modules.autotune.workload.features import features_of
from ckrepo_modules.autotune.workload.forms import Tree, Vote
from ckrepo_modules.experiment.rules import Sizes

_UNCOVERED = 1e6  # the loss of a shape at which nothing kept is valid
_NO_GAIN = 1e-3  # of the mean loss; less is not worth another configuration, or a less simple rule
_MOST_DEPTH = 8
_LEAST_GAINS = (0.02, 0.004, 0.001)  # of the mean loss, for each leaf
_POWERS = (2, 4)
_MOST_AXES = 4
_CLEARLY = 0.9  # of the error without that axis
_FOLDS, _INNER_FOLDS = 10, 5
_MOST_JUDGED = 150  # shapes on which the forms are compared


class Fitted(NamedTuple):
    kept: list[int]  # columns, the most robust first
    form: Tree | Vote


class Workload:
    """`losses` has a row for each shape and a column for each configuration. `spare` is a row's loss with none."""

    def __init__(self, shapes: Sequence[Sizes], weights: Array, losses: Array, spare: Array) -> None:
        self._features = features_of(shapes)
        self._weights, self._losses, self._spare = weights / weights.sum(), losses, spare
        self._all = np.arange(len(shapes))

    def fit(self, keep: int | None, shapes: Array | None = None) -> Fitted:
        shapes = self._all if shapes is None else shapes
        kept = most_useful(self._losses[shapes], self._weights[shapes], keep)
        targets = self._targets(shapes, kept)
        if len(kept) == 1:
            return Fitted(kept, Tree(targets.sum(axis=0)))
        judged = np.sort(np.random.default_rng(0).permutation(len(shapes))[:_MOST_JUDGED])
        least_gain, tree_loss = self._best_tree(shapes[judged], targets[judged], kept)
        vote, vote_loss = self._best_vote(shapes[judged], targets[judged], kept)
        if vote and vote_loss < tree_loss - _NO_GAIN:
            return Fitted(kept, vote._replace(shapes=shapes, losses=targets))
        return Fitted(kept, self._tree(shapes, targets, least_gain))

    def cross_validated(self, keep: int | None) -> Array:
        """Each shape's loss under a rule that was made without it, its configurations and its form included."""
        losses = np.zeros(len(self._all))
        for known, unseen in _folds(len(self._all), _FOLDS):
            kept, form = self.fit(keep, known)
            losses[unseen] = self._outcome(unseen, kept, form.scores(unseen))
        return losses

    def _targets(self, shapes: Array, kept: list[int]) -> Array:
        """Logarithms, so that one very slow case does not decide all. What is not valid loses as its stand-in does."""
        losses = self._losses[shapes][:, kept]
        stand_in = self._outcome(shapes, kept, np.tile(np.arange(len(kept)), (len(shapes), 1)))
        logs = np.log1p(np.where(np.isnan(losses), stand_in[:, None], losses))
        targets: Array = (logs - logs.min(axis=1, keepdims=True)) * self._weights[shapes, None]
        return targets

    def _outcome(self, shapes: Array, kept: list[int], scores: Array) -> Array:
        losses = self._losses[shapes][:, kept]
        taken = losses[np.arange(len(shapes)), np.where(np.isnan(losses), np.inf, scores).argmin(axis=1)]
        return np.where(np.isnan(taken), self._spare[shapes], taken)

    def _mean(self, shapes: Array, kept: list[int], scores: Array) -> float:
        return float(np.average(np.log1p(self._outcome(shapes, kept, scores)), weights=self._weights[shapes]))

    def _tree(self, shapes: Array, targets: Array, least_gain: float) -> Tree:
        return Tree.fit(self._features, shapes, targets, _MOST_DEPTH, least_gain * self._weights[shapes].sum())

    def _best_tree(self, shapes: Array, targets: Array, kept: list[int]) -> tuple[float, float]:
        found = []
        for least_gain in _LEAST_GAINS:
            scores = np.zeros_like(targets)
            for known, unseen in _folds(len(shapes), _INNER_FOLDS):
                scores[unseen] = self._tree(shapes[known], targets[known], least_gain).scores(shapes[unseen])
            found.append((self._mean(shapes, kept, scores), least_gain))
        loss, least_gain = min(found)
        return least_gain, loss

    def _best_vote(self, shapes: Array, targets: Array, kept: list[int]) -> tuple[Vote | None, float]:
        """Axes are added while they clearly help to forecast the losses, which is steadier than who comes first."""
        weights = self._weights[shapes, None]

        def judge(axes: tuple[int, ...]) -> Iterator[tuple[float, tuple[int, ...], Vote]]:
            for power in _POWERS:
                vote = Vote(tuple(self._features[at] for at in axes), power, shapes, np.hstack([targets, weights]))
                sums = vote.scores(shapes, without_itself=True)
                yield np.abs(sums[:, :-1] / sums[:, -1:] * weights - targets).sum(), axes, vote._replace(losses=targets)

        best = None
        for _ in range(min(_MOST_AXES, len(self._features))):
            axes = best[1] if best else ()
            longer = (one for at in range(len(self._features)) if at not in axes for one in judge((*axes, at)))
            rival = min(longer, key=lambda one: one[0])
            if best and rival[0] > _CLEARLY * best[0]:
                break
            best = rival
        return (best[2], self._mean(shapes, kept, best[2].scores(shapes, without_itself=True))) if best else (None, 0)


def most_useful(losses: Array, weights: Array, keep: int | None) -> list[int]:
    """At most `keep` columns whose best comes nearest to each row's. Each is added, and then swapped, greedily."""
    costs = np.where(np.isnan(losses), _UNCOVERED, losses) * (weights / weights.sum())[:, None]

    def best_beside(others: list[int]) -> tuple[float, int]:
        totals = np.minimum(costs, costs[:, others].min(axis=1, initial=np.inf)[:, None]).sum(axis=0)
        return totals.min(), int(totals.argmin())

    total, first = best_beside([])
    kept = [first]
    while len(kept) < (keep or np.inf) and (found := best_beside(kept))[0] < total - _NO_GAIN / 10:
        total = found[0]
        kept.append(found[1])
        for place in list(range(len(kept))) * 2:
            if (found := best_beside(kept[:place] + kept[place + 1 :]))[0] < total - 1e-9:
                total, kept[place] = found
    return sorted(set(kept), key=lambda column: costs[:, column].sum())


def _folds(count: int, folds: int) -> Iterator[tuple[Array, Array]]:
    """The places that are known, and those that are held out. One shape cannot be split."""
    order = np.random.default_rng(0).permutation(count)
    for unseen in np.array_split(order, min(folds, count)) if count > 1 else ():
        yield np.setdiff1d(order, unseen), unseen
