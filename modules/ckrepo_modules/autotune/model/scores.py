"""Puts costs on scales that outliers and failures cannot distort."""

import numpy as np

from ckrepo_modules.autotune.vectorised import Array

MOST_FITTED = 192  # observations in one fit, whose time grows with their cube


def normal_scores(costs: Array) -> Array:
    """The normal quantile of each cost's rank. Equal costs share theirs."""
    from scipy.special import ndtri  # slow to import, and an exhaustive search does without

    ordered = np.sort(costs)
    ranks = (np.searchsorted(ordered, costs, "left") + np.searchsorted(ordered, costs, "right")) / 2
    scores: Array = ndtri(ranks / len(costs))
    return scores


def log_scores(costs: Array) -> Array:
    """Standard scores that follow the logarithm up to about the median, and flatten beyond it.

    Unlike ranks they keep ratios, so the effect of a clock or a precision is the same for all good configurations.
    """
    logs = -np.log(np.maximum(relative_speeds(costs, costs.min()), 1e-12))
    scores: Array = np.log1p(logs / (np.median(logs) or 1))
    return (scores - scores.mean()) / (scores.std() or 1)  # type: ignore[no-any-return]


def relative_speeds(costs: Array, best: float) -> Array:
    """1 for the best cost, 1/2 for twice its time or half its rate, 0 for a failure."""
    finite = np.isfinite(costs)
    with np.errstate(all="ignore"):
        if best > 0:
            speeds = best / costs
        elif (costs[finite] < 0).all():
            speeds = costs / best
        else:  # ratios mean nothing around zero
            speeds = 1 / (1 + (costs - best) / (np.ptp(np.append(costs[finite], best)) or 1))
    return np.where(finite, speeds, 0)


def worth_fitting(scores: Array, rng: np.random.Generator) -> Array:
    """The places of all the scores, or if they are too many, of the best and of a sample of the others."""
    if len(scores) <= MOST_FITTED:
        return np.arange(len(scores))
    best, others = np.split(np.argsort(scores, kind="stable"), [MOST_FITTED // 2])
    return np.concatenate([best, rng.choice(others, MOST_FITTED - len(best), replace=False)])
