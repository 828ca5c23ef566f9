"""The Pareto front: the results that no other beats in every respect."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import le
from typing import TypeVar

from ckrepo import CkError
from ckrepo_modules.common.metrics import DirectionFlags, Objective, ObjectiveFlags

_Key = TypeVar("_Key")


def front_of(costs: Mapping[_Key, Sequence[float]], is_quick: Callable[[_Key], bool] = lambda _: False) -> list[_Key]:
    """Less is better. It is ordered by the first cost; of equal results, the first full measurement stands for all."""
    front: list[_Key] = []
    finite = (key for key in costs if sum(costs[key]) < math.inf)
    for key in sorted(finite, key=lambda key: (*costs[key], bool(is_quick(key)))):
        own = costs[key]
        # With two costs, the last one found has the least second cost so far.
        if not any(all(map(le, costs[other], own)) for other in (front[-1:] if len(own) == 2 else reversed(front))):
            front.append(key)
    return front


def front_objectives(
    metrics: Iterable[str], flags: DirectionFlags, resolve: Callable[[ObjectiveFlags], Objective]
) -> list[Objective]:
    """--maximize or --minimize is for those metrics whose direction is not known."""
    found = []
    for metric in metrics:
        try:
            found.append(resolve(ObjectiveFlags(objective=metric)))
        except CkError:
            found.append(resolve(ObjectiveFlags(objective=metric, maximize=flags.maximize, minimize=flags.minimize)))
    return found
