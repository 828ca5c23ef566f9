"""The contract of a search strategy. The `ck_strategies` hook gives name -> a callable `(Search) -> Strategy`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ckrepo_modules.autotune.space import Configuration, Space
from ckrepo_modules.autotune.vectorised import Array

__all__ = ["Configuration", "Experience", "Search", "Space", "Strategy", "StrategyFactory"]


class Experience(NamedTuple):
    """What one other device or problem size recorded, for the configurations that this space has too."""

    label: str
    rows: dict[str, Array]  # variant -> one row of choices for each point
    costs: dict[str, Array]  # variant -> their costs there


@dataclass(frozen=True)
class Search:
    space: Space
    rng: np.random.Generator  # the only source of chance, so that a seed gives one order
    experience: Sequence[Experience] = ()  # the nearest first
    defaults: Sequence[Configuration] = ()  # of the variants. The first is tried before the strategy is asked
    objectives: int = 1  # 2 or 3 with --pareto


class Strategy(Protocol):
    """One that ignores costs can set `blind = True`, and builds then run further ahead.

    With --pareto, one that has `tell_all(configuration, costs)` gets every cost there. Any other is told the first.
    """

    def ask(self) -> Configuration | None:
        """The next configuration to try. Builds run ahead, so several may be asked for before any is told.

        None means nothing for now; the search ends when nothing is in flight either. A repeat costs no evaluation.
        """

    def tell(self, configuration: Configuration, cost: float) -> None:
        """Take a result: less is better, and a failure is `math.inf`.

        Results come in any order, and also for configurations not asked for: defaults, and those of an earlier run.
        """


StrategyFactory = Callable[[Search], Strategy]
