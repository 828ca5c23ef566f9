"""Shares the evaluations between a search that follows earlier records and one that ignores them."""

import math
from typing import Any

from threadpoolctl import ThreadpoolController

from ckrepo_modules.autotune.model.hints import Hints, openings
from ckrepo_modules.autotune.model.lane import Lane
from ckrepo_modules.autotune.model.pareto import ParetoSearch
from ckrepo_modules.autotune.strategy import Configuration, Search

_OPENINGS = 4
_LONGEST_REST = 7


def model(search: Search) -> "ModelSearch | ParetoSearch":
    return ParetoSearch(search) if search.objectives > 1 else ModelSearch(search)


class ModelSearch:
    """The independent lane sees only its own results, so a misleading record cannot draw it into the same rut.

    The guided lane sees everything. Each time it fails to improve on the best, it rests one turn longer.
    """

    def __init__(self, search: Search) -> None:
        experience = search.experience
        self._threads = ThreadpoolController()
        with self._one_thread():
            hints = {variant: Hints(variant, grid, experience) for variant, grid in search.space.grids.items()}
            hints = {variant: one for variant, one in hints.items() if one.sources}
            self._openings = openings(experience, list(hints.values()), _OPENINGS)
        self._independent = Lane(search, search.rng)
        self._guided = Lane(search, search.rng.spawn(1)[0], hints) if hints else None
        self._costs: dict[Configuration, float] = {}  # NaN: in flight
        self._on_trial: set[Configuration] = set()  # the guided lane's, after the openings
        self._best = math.inf
        self._rest = self._rested = 0

    def _one_thread(self) -> Any:
        """The matrices are small, and BLAS threads that spin would disturb timings and builds."""
        return self._threads.limit(limits=1)

    def ask(self) -> Configuration | None:
        with self._one_thread():
            configuration = self._ask_guided() or self._ask_independent()
        if configuration:
            self._costs[configuration] = math.nan
            if self._guided:
                self._guided.note(configuration, math.nan)
        return configuration

    def _ask_guided(self) -> Configuration | None:
        for opening in self._openings:
            if opening not in self._costs:
                return opening
        if not self._guided or self._rested < self._rest:
            self._rested += 1
            return None
        self._rested = 0
        if configuration := self._guided.propose():
            self._on_trial.add(configuration)
        return configuration

    def _ask_independent(self) -> Configuration | None:
        while configuration := self._independent.propose():
            self._independent.note(configuration, self._costs.get(configuration, math.nan))
            if configuration not in self._costs:
                break
        return configuration

    def tell(self, configuration: Configuration, cost: float) -> None:
        if configuration not in self._costs or self._independent.knows(configuration):
            self._independent.note(configuration, cost)
        if self._guided:
            self._guided.note(configuration, cost)
        if configuration in self._on_trial:
            self._rest = 0 if cost < self._best else min(self._rest + 1, _LONGEST_REST)
        self._costs[configuration] = cost
        self._best = min(self._best, cost)
