"""A live search for the Pareto front of two or three metrics."""

from typing import Any

from ckrepo_modules.autotune.live.final import Final, final_of
from ckrepo_modules.autotune.live.tuner import Tuner
from ckrepo_modules.autotune.space import Configuration
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.front import front_of
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.program.description.model import Job

_MOST_ENTRANTS = 16


class FrontTuner(Tuner):
    """The front takes the leaders' place in the final. The choice is still made for one objective."""

    def __init__(self, objectives: list[Objective], *keys: Any) -> None:
        self._objectives = objectives
        self._all_costs: dict[Configuration, list[float]] = {}
        super().__init__(*keys)
        self.history = self.history._replace(experience=[])  # records guide a search for one objective only
        self._details = {"pareto": [objective.expression for objective in objectives]}

    def front(self) -> list[Configuration]:
        return front_of(self._all_costs | {one: self._costs_of(point) for one, point in self.finalists.items()})

    def _costs_of(self, point: Point) -> list[float]:
        return [objective.cost(objective.value(point)) for objective in self._objectives]

    def _tell(self, configuration: Configuration, point: Point) -> None:
        for objective in self._objectives:
            objective.require(point)
        self._all_costs[configuration] = self._costs_of(point)
        self._explorer.tell(configuration, *self._all_costs[configuration])

    def _hurried(self, batches: list[list[Job]]) -> Protocol:
        """A slow configuration may be the most frugal, so each gets all its samples, observers and checks."""
        return self._protocol

    def _final_name(self) -> str:
        return digest_of(super()._final_name(), self._objectives)

    def _plan_final(self, allowance: float) -> Final:
        front = self.front()
        spread = [front[at * (len(front) - 1) // (_MOST_ENTRANTS - 1)] for at in range(_MOST_ENTRANTS) if front]
        entrants = [*(one for _, one in self._ranking[:1]), *spread, *self.task.defaults[:1], *self._incumbents[:1]]
        entrants = [one for one in dict.fromkeys(entrants) if one in self.points and one not in self.finalists]
        working = [one for one in entrants if self.points[one]["status"] == "ok"]
        return final_of(working, self.points, allowance, self.task.profile)
