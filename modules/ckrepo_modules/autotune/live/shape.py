"""The search of one shape among many."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ckrepo_modules.autotune.flags import USUAL_SECONDS
from ckrepo_modules.autotune.live.final import Final, final_of
from ckrepo_modules.autotune.live.pipeline import Pipeline
from ckrepo_modules.autotune.live.tuner import FEWEST_EVALUATIONS, Tuner
from ckrepo_modules.autotune.model.scores import relative_speeds
from ckrepo_modules.autotune.strategy import Configuration, Experience, Space
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.choices import ALL_VARIANTS
from ckrepo_modules.experiment.labels import label_of
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.run.guards import sizes_of

MOST_EFFORT = 4  # that of the first shape, which gets as long as a lone search. A late one has 1
_LEAST_PATIENCE, _MOST_PATIENCE = 8, 32
_A_GAIN = 0.02
_MOST_FINALISTS = 3
_CLOSE = 0.25  # of the reach of a lone search's final


class Shape(Tuner):
    """One shape's search, in two stages. With no limit, it ends when `patience` evaluations have gained nothing."""

    seconds, was_searched = 0.0, False
    finds: Collection[Configuration] = ()  # what its search tried before any other shape's did
    _patience, _gained_at, _least = 0, 0, math.inf
    _is_searching, _is_settled = True, False

    def search(self, seconds: float | None, effort: float, cut_off: float) -> list[Configuration]:
        """A few trials teach nothing, so it takes more than its `seconds` for them, though not past `cut_off`.

        Returns what it has had built but had no time to try.
        """
        started, self._cut_off = time.monotonic(), cut_off
        self._patience = int(effort * np.clip(math.isqrt(self.task.space.size), _LEAST_PATIENCE, _MOST_PATIENCE))
        self.finalists = self._last_final()
        self._is_settled = bool(self.finalists)
        is_over = self._flags.unbounded and self._is_settled and len(self.points) >= FEWEST_EVALUATIONS
        if effort and not is_over:
            seconds = effort * USUAL_SECONDS / MOST_EFFORT if self._flags.unbounded else seconds
            self._search(started, seconds, lambda: None).stop(for_good=False)
        self.was_searched = bool(effort or self.points)
        self._is_searching = False
        del self._explorer  # its models take megabytes
        self.seconds += time.monotonic() - started
        return list(self._configurations.values())

    def meet(self, winners: Sequence[Configuration], allowance: float) -> None:
        """Try those that are new and valid here. Only they enter the final, whose winner must have met all shapes."""
        started = time.monotonic()
        entrants = dict.fromkeys([*winners, *self.task.defaults[:1], *self._incumbents])
        jobs = {self.task.job(one): one for one in entrants if one not in self.points and one in self.task.space}
        self._configurations, waiting = dict(jobs), iter(jobs)
        pipeline = Pipeline(self.task, self._protocol.timeout, blind=False, evaluations=None)
        while batches := pipeline.batches(lambda: next(waiting, None), math.inf):
            self._try(batches, lambda: None)
        others = [item for item in self._ranking if item[1] not in winners]
        self._ranking = [item for item in self._ranking if item[1] in winners]
        self._hold_final(allowance)
        if not self.best:  # they all failed when they ran again
            self._ranking, failed = others, self.finalists
            self._hold_final(allowance)
            self.finalists = failed | self.finalists
        self.seconds += time.monotonic() - started

    @cached_property
    def sizes(self) -> dict[str, Any]:
        return sizes_of(self.task.problem)

    @property
    def is_new(self) -> bool:
        """Whether there is more than an earlier run has already decided."""
        return not self._is_settled or len(self.points) > len(self.history.resumed)

    def untuned(self, among: str) -> Configuration | None:
        """What runs here with no tuning, if that is in the space."""
        job = self.untuned_job(among, {})
        return self.task.space.find(job.variant.name, job.tuning) if job else None

    def untuned_job(self, among: str, other_sizes: Mapping[str, int]) -> Job | None:
        problem = replace(self.task.problem, params={**self.task.problem.params, **other_sizes})
        return self._tuning.default(self._tuning.scope(among, problem), problem)

    def leaders(self, among: str = ALL_VARIANTS) -> list[Configuration]:
        """Those that are ok, the best first."""
        finalists = {} if self.is_new and self._is_settled else self.finalists
        costs = {one: (one not in finalists, self.cost(point)) for one, point in self.results.items()}
        working = (one for one in costs if costs[one][1] < math.inf and among in (ALL_VARIANTS, one.variant))
        return sorted(working, key=costs.__getitem__)

    def speeds(self) -> dict[Configuration, float]:
        """1 for the best, 1/2 for twice its time, and 0 for what is not ok.

        Timings drift, so quick trials are set beside the winner's quick trial, and finalists beside its final.
        """
        speeds = dict.fromkeys(self.points, 0.0)
        for winner in self.leaders()[:1]:
            for points in (self.points, self.finalists if winner in self.finalists else self.results):
                costs = np.array(list(map(self.cost, points.values())))
                own = relative_speeds(costs, self.cost(points[winner])).clip(1e-6, 1)
                speeds.update(zip(points, np.where(costs < math.inf, own, 0).tolist(), strict=True))
        return speeds

    def experience(self, space: Space) -> Experience | None:
        """What it says about another shape's space."""
        found = Experience(label_of(self.task.problem.params), {}, {})
        for variant, grid in space.grids.items():
            own = {one.choices: self.cost(point) for one, point in self.points.items() if one.variant == variant}
            if own and (allowed := grid.allows(rows := grid.as_rows(list(own)))).any():
                found.rows[variant], found.costs[variant] = rows[allowed], np.array(list(own.values()))[allowed]
        return found if any(np.isfinite(costs).any() for costs in found.costs.values()) else None

    def _final_name(self) -> str:
        """It stands for the space too, since a search that has ended in one space has not in a wider one."""
        return digest_of(super()._final_name(), {name: grid.size for name, grid in self.task.space.grids.items()})

    def _deadline(self, started: float, seconds: float | None) -> float:
        if seconds is None or not self.points:
            return math.inf
        return self._cut_off if len(self.points) < FEWEST_EVALUATIONS else min(started + seconds, self._cut_off)

    def _plan_final(self, allowance: float) -> Final:
        """There is one for each shape, so only close rivals enter, and what ran here until now."""
        best, reach = self._ranking[0][0], _CLOSE * self.task.profile.reach
        close = [one for cost, one in self._ranking[:_MOST_FINALISTS] if cost - best <= reach * abs(best)]
        others = [one for one in self._incumbents[:1] if one not in self.finalists and one not in close]
        others = [one for one in others if self.points[one]["status"] == "ok"]
        return final_of([*close, *others], self.points, allowance, self.task.profile)

    def _propose(self) -> Job | None:
        enough = max(self._gained_at + self._patience, FEWEST_EVALUATIONS)
        return None if self._flags.unbounded and len(self._explorer.costs) >= enough else super()._propose()

    def _tell(self, configuration: Configuration, point: Point) -> None:
        if self._is_searching:
            super()._tell(configuration, point)
            if (cost := self.cost(point)) + _A_GAIN * abs(cost) < self._least:
                self._gained_at, self._least = len(self.points), cost
