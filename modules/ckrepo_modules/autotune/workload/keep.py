"""Chooses the few configurations that together serve all shapes best."""

from collections.abc import Sequence

import numpy as np

from ckrepo_modules.autotune.vectorised import Array

_UNCOVERED = 1e6  # the loss of a shape at which nothing kept is valid
_NO_GAIN = 1e-4  # of the mean loss; less is not worth another configuration


def most_useful(losses: Array, weights: Array, keep: int | None, given: Sequence[int] = ()) -> list[int]:
    """At most `keep` columns whose best comes nearest to each row's: the `given`, and others by greedy swaps."""
    costs = np.where(np.isnan(losses), _UNCOVERED, losses) * (weights / weights.sum())[:, None]

    def best_beside(others: list[int]) -> tuple[float, int]:
        totals = np.minimum(costs, costs[:, others].min(axis=1, initial=np.inf)[:, None]).sum(axis=0)
        return totals.min(), int(totals.argmin())

    kept = list(given) or [best_beside([])[1]]
    total = costs[:, kept].min(axis=1).sum()
    while len(kept) < (keep or np.inf) and (found := best_beside(kept))[0] < total - _NO_GAIN:
        total = found[0]
        kept.append(found[1])
        for place in list(range(len(given), len(kept))) * 2:
            if (found := best_beside(kept[:place] + kept[place + 1 :]))[0] < total - 1e-9:
                total, kept[place] = found
    return sorted(set(kept), key=lambda column: costs[:, column].sum())
