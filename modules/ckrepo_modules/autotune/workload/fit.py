"""Fits a rule to the losses of a workload's configurations, and finds what it loses on shapes it has not seen.

A loss is how much worse a configuration is than the shape's own best: 0.1 is 10%. It is NaN where that is not valid.
"""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ckrepo_modules.autotune.vectorised import Array
from ckrepo_modules.autotune.workload.features import as_features, features_of, values_of
from ckrepo_modules.autotune.workload.forms import Exceptions, Tree, Vote
from ckrepo_modules.autotune.workload.keep import most_useful
from ckrepo_modules.experiment.rules import DEFAULT, Sizes, is_at

_NO_GAIN = 1e-3  # of the mean loss; less is not worth a less simple rule
_MOST_DEPTH = 8
_LEAST_GAINS = (0.02, 0.004, 0.001)  # of the mean loss, for each leaf
_POWERS = (2, 4)
_EVIDENCE = 0.5  # standard errors by which a rule must beat the default on held-out shapes
_MOST_AXES = 4
_CLEARLY = 0.9  # of the error without that axis
_FOLDS, _INNER_FOLDS = 10, 5
_MOST_JUDGED = 150  # shapes on which the forms are compared


class Fitted(NamedTuple):
    kept: list[int]  # columns, the most robust first
    has_default: bool  # as one more thing to pick, which comes last in the form's scores
    form: Tree | Vote | Exceptions


class Defaults(NamedTuple):
    """What runs untuned."""

    columns: Array  # for each shape
    conditions: list[str]  # where each of those is the default. They hold what the program's author knew


class Workload:
    """`losses` has a row for each shape and a column for each configuration. `spare` is a row's loss with none.

    `waves` has an expression for each configuration: the turns that the device takes to run all its work-groups.
    """

    def __init__(
        self,
        shapes: Sequence[Sizes],
        weights: Array,
        losses: Array,
        spare: Array,
        defaults: Defaults | None = None,
        waves: Sequence[str] = (),
    ) -> None:
        self._shapes, self._all = shapes, np.arange(len(shapes))
        self._features = features_of(shapes, defaults.conditions if defaults else ())
        self._weights, self._spare, self._defaults = weights / weights.mean(), spare, defaults
        self._waves = as_features(waves, shapes)
        self._losses = np.column_stack([losses, losses[self._all, defaults.columns] if defaults else spare])
        self._untuned = np.where(np.isnan(self._losses[:, DEFAULT]), spare, self._losses[:, DEFAULT])

    def make_rule(self, keep: int | None, finders: Array | None = None) -> tuple[Fitted, Array]:
        """The rule, and each shape's loss under one that was made without it. `finders` is as for `cross_validated`."""
        unseen, usual = self.cross_validated(keep, finders), self._usual(self._all, keep)
        if not usual or keep == 1 or len(self._all) == 1 or self._beats_default(unseen):
            return self._with_exceptions(self.fit(keep)), unseen
        # The shapes are too few to learn a pattern from. They may still show that one configuration is better.
        losses, conditions = self._losses[:, :DEFAULT], _conditions(self._shapes)
        if self._beats_default(unseen := self.cross_validated(1, finders)):
            (robust,) = most_useful(losses, self._weights, 1)
            kept = most_useful(losses, self._weights, keep, [robust])
            return Fitted(
                kept, False, Exceptions(conditions, self._targets(self._all, kept), kept.index(robust))
            ), unseen
        kept = most_useful(losses, self._weights, keep, usual)
        form = Exceptions(conditions, self._targets(self._all, [*kept, DEFAULT]), DEFAULT)
        return Fitted(kept, True, form), self._untuned

    def _with_exceptions(self, fitted: Fitted) -> Fitted:
        """A tree with no split has one pick for all sizes, and would leave the other kept configurations unused."""
        if not isinstance(tree := fitted.form, Tree) or tree.sides:
            return fitted
        targets = self._targets(self._all, fitted.kept + [DEFAULT] * fitted.has_default)
        picks = np.array([*range(len(fitted.kept)), *[DEFAULT] * fitted.has_default])
        usual = int(np.lexsort([picks, tree.totals])[0])  # the default wins a tie
        return fitted._replace(form=Exceptions(_conditions(self._shapes), targets, usual))

    def _beats_default(self, losses: Array) -> bool:
        gain, error = mean_and_error(np.log1p(self._untuned) - np.log1p(losses), self._weights)
        return gain > _EVIDENCE * error

    def cross_validated(self, keep: int | None, finders: Array | None = None) -> Array:
        """Each shape's loss under a rule that was made without it, and without the configurations that it found.

        `finders` has, for each configuration, the shape whose search found it, or -1.
        """
        losses = np.zeros(len(self._all))
        for known, unseen in _folds(len(self._all), _FOLDS):
            allowed = True if finders is None or np.isin(finders, unseen).all() else ~np.isin(finders, unseen)
            kept, has_default, form = self.fit(keep, known, allowed)
            assert not isinstance(form, Exceptions)
            losses[unseen] = self._outcome(unseen, kept + [DEFAULT] * has_default, form.scores(unseen))
        return losses

    def fit(self, keep: int | None, shapes: Array | None = None, allowed: Array | bool = True) -> Fitted:
        """The default is among the picks if there is room. One that follows the size may also earn its room."""
        shapes = self._all if shapes is None else shapes
        losses, weights = np.where(allowed, self._losses[shapes, :DEFAULT], np.nan), self._weights[shapes]
        kept, usual = most_useful(losses, weights, keep), self._usual(shapes, keep)
        has_room = bool(usual) and len({*kept, *usual}) <= (keep or np.inf)
        fits = [] if has_room else [self._fit_form(shapes, kept, has_default=False)]
        if has_room or len(usual) > 1:
            fits.insert(0, self._fit_form(shapes, most_useful(losses, weights, keep, usual), has_default=True))
        return min(fits, key=itemgetter(0))[1]

    def _usual(self, shapes: Array, keep: int | None) -> list[int]:
        """The default's columns at these shapes. They count towards `keep`, and there are none if they exceed it."""
        usual = np.unique(self._defaults.columns[shapes]).tolist() if self._defaults else []
        return usual if len(usual) <= (keep or np.inf) else []

    def _fit_form(self, shapes: Array, kept: list[int], *, has_default: bool) -> tuple[float, Fitted]:
        """The form that does best on held-out shapes, and the sum of its losses on those and on the tuned ones."""
        columns = kept + [DEFAULT] * has_default
        targets = self._targets(shapes, columns)
        judged = np.sort(np.random.default_rng(0).permutation(len(shapes))[:_MOST_JUDGED])
        few, weights = shapes[judged], self._weights[shapes[judged]]

        def loss(scores: Array) -> float:
            outcome = self._outcome(few, columns[: scores.shape[1]], scores)  # not every form can pick the default
            return float(np.average(np.log1p(outcome), weights=weights))

        form: Tree | Vote = Tree(targets.sum(axis=0))
        held_out = loss(form.scores(few))
        if len(kept) > 1:
            gains = {gain: loss(self._held_out(few, targets[judged], gain)) for gain in _LEAST_GAINS}
            least_gain, held_out = min(gains.items(), key=itemgetter(1))
            form = self._tree(shapes, targets, least_gain)
            vote = self._best_vote(few, targets[judged])
            if vote and (own := loss(vote.scores(few, without_itself=True)) + _NO_GAIN) < held_out:
                held_out, form = own, vote._replace(shapes=shapes, losses=targets)
            if self._waves and (vote := self._vote_on_waves(shapes, judged, kept)):
                tuned = vote._replace(shapes=few, losses=vote.losses[judged])
                if (own := loss(tuned.scores(few, without_itself=True)) + _NO_GAIN) < held_out:
                    held_out, form, has_default = own, vote, False
        return held_out + loss(form.scores(few)), Fitted(kept, has_default, form)

    def _vote_on_waves(self, shapes: Array, judged: Array, kept: list[int]) -> Vote | None:
        waves, weights = tuple(self._waves[column] for column in kept), self._weights[shapes, None]
        logs = self._targets(shapes, kept) / weights - np.log(values_of(waves, shapes))
        times = np.exp(logs - logs.mean(axis=1, keepdims=True)) * weights
        vote = self._best_vote(shapes[judged], (times / times.mean(axis=0))[judged])
        return vote and vote._replace(shapes=shapes, losses=times, waves=waves)

    def _held_out(self, shapes: Array, targets: Array, least_gain: float) -> Array:
        scores = np.zeros_like(targets)
        for known, unseen in _folds(len(shapes), _INNER_FOLDS):
            scores[unseen] = self._tree(shapes[known], targets[known], least_gain).scores(shapes[unseen])
        return scores

    def _targets(self, shapes: Array, columns: list[int]) -> Array:
        """Logarithms, so that one very slow case does not decide all. What is not valid loses as its stand-in does."""
        losses = self._losses[shapes][:, columns]
        stand_in = self._outcome(shapes, columns, np.tile(np.arange(len(columns)), (len(shapes), 1)))
        logs = np.log1p(np.where(np.isnan(losses), stand_in[:, None], losses))
        targets: Array = (logs - logs.min(axis=1, keepdims=True)) * self._weights[shapes, None]
        return targets

    def _outcome(self, shapes: Array, columns: list[int], scores: Array) -> Array:
        losses = self._losses[shapes][:, columns]
        taken = losses[np.arange(len(shapes)), np.where(np.isnan(losses), np.inf, scores).argmin(axis=1)]
        return np.where(np.isnan(taken), self._spare[shapes], taken)

    def _tree(self, shapes: Array, targets: Array, least_gain: float) -> Tree:
        return Tree.fit(self._features, shapes, targets, _MOST_DEPTH, least_gain * self._weights[shapes].sum())

    def _best_vote(self, shapes: Array, targets: Array) -> Vote | None:
        """Axes are added while they clearly help to forecast the losses, which is steadier than who comes first."""
        weights = self._weights[shapes, None]

        def judge(axes: tuple[int, ...]) -> Iterator[tuple[float, tuple[int, ...], Vote]]:
            for power in _POWERS:
                vote = Vote(tuple(self._features[at] for at in axes), power, shapes, np.hstack([targets, weights]))
                sums = vote.scores(shapes, without_itself=True)
                yield np.abs(sums[:, :-1] / sums[:, -1:] * weights - targets).sum(), axes, vote._replace(losses=targets)

        best = None
        for _ in range(min(_MOST_AXES, len(self._features)) if len(shapes) > 1 else 0):
            axes = best[1] if best else ()
            longer = (one for at in range(len(self._features)) if at not in axes for one in judge((*axes, at)))
            rival = min(longer, key=lambda one: one[0])
            if best and rival[0] > _CLEARLY * best[0]:
                break
            best = rival
        return best[2] if best else None


def mean_and_error(values: Array, weights: Array) -> tuple[float, float]:
    """The weighted mean, and its standard error."""
    shares = weights / weights.sum()
    mean = float(shares @ values)
    return mean, float(np.linalg.norm(shares * (values - mean)) / np.sqrt(max(1 - shares @ shares, 1e-9)))


def _conditions(shapes: Sequence[Sizes]) -> list[str]:
    """For each shape, one that holds there and at no other sizes."""
    varying = {name for shape in shapes for name, value in shape.items() if value != shapes[0].get(name)}
    return [is_at(shape, varying) for shape in shapes]


def _folds(count: int, folds: int) -> Iterator[tuple[Array, Array]]:
    """The places that are known, and those that are held out. One shape cannot be split."""
    order = np.random.default_rng(0).permutation(count)
    for unseen in np.array_split(order, min(folds, count)) if count > 1 else ():
        yield np.setdiff1d(order, unseen), unseen
