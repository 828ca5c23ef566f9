"""Stands between a search loop and its strategy, which may be a plugin's."""

import math
from collections.abc import Sequence

import numpy as np

from ckrepo import CkError, timer
from ckrepo.registry import registry
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.autotune.strategy import Configuration, Experience, Search, Space, StrategyFactory

_MOST_REPEATS = 10_000  # in a row; a strategy that proposes nothing new for so long has converged


def find_strategy(name: str) -> StrategyFactory:
    factory: StrategyFactory = registry().find_provided("ck_strategies", name, "strategy")
    return factory


class Explorer:
    """Hands out each valid configuration at most once, beginning with the first of the `defaults`, and `incumbents`."""

    def __init__(
        self,
        space: Space,
        flags: SearchFlags,
        experience: Sequence[Experience],
        defaults: Sequence[Configuration] = (),
        incumbents: Sequence[Configuration] = (),
    ) -> None:
        self._space, self._name, self._first = space, flags.strategy, [*defaults[:1], *incumbents]
        self._most = min(flags.evaluations or math.inf, space.size if space.exact else math.inf)
        self.costs: dict[Configuration, float] = {}  # NaN: in flight
        self._others: dict[Configuration, Sequence[float]] = {}
        with timer("strategy"):
            self._strategy = find_strategy(flags.strategy)(
                Search(space, np.random.default_rng(flags.seed), experience, defaults, len(flags.pareto or [0]))
            )
        self.blind: bool = getattr(self._strategy, "blind", False)

    def next(self) -> Configuration | None:
        for _ in range(_MOST_REPEATS if len(self.costs) < self._most else 0):
            if (configuration := self._first.pop(0) if self._first else self._ask()) is None:
                break
            if configuration not in self.costs:
                self.costs[configuration] = math.nan
                return configuration
            if not math.isnan(cost := self.costs[configuration]):
                self.tell(configuration, cost, *self._others[configuration])
        return None

    def _ask(self) -> Configuration | None:
        with timer("strategy"):
            proposal = self._strategy.ask()
            if proposal is not None and proposal not in self._space:
                raise CkError(f"the strategy {self._name!r} proposed {proposal!r}, which is not in the space")
        return proposal

    def tell(self, configuration: Configuration, cost: float, *others: float) -> None:
        """A search for a front has further costs."""
        self.costs[configuration], self._others[configuration] = cost, others
        with timer("strategy"):
            if others and hasattr(self._strategy, "tell_all"):
                self._strategy.tell_all(configuration, (cost, *others))
            else:
                self._strategy.tell(configuration, cost)
