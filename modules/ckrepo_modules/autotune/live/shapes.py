"""Searches many shapes on one device. Each learns from those before it, and then every winner meets every shape."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from statistics import fmean

import numpy as np

from ckrepo.terminal import count_of, say
from ckrepo_modules.autotune.experience import MOST_SOURCES
from ckrepo_modules.autotune.flags import USUAL_SECONDS, SearchFlags
from ckrepo_modules.autotune.live.final import Final, final_of
from ckrepo_modules.autotune.live.pipeline import Pipeline
from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.autotune.live.tuner import FEWEST_EVALUATIONS, Tuner
from ckrepo_modules.autotune.model.scores import relative_speeds
from ckrepo_modules.autotune.output import describe_configuration
from ckrepo_modules.autotune.strategy import Configuration, Experience, Space
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.metrics import describe_value
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.experiment.choices import ALL_VARIANTS
from ckrepo_modules.experiment.labels import label_of
from ckrepo_modules.experiment.nearest import distance
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.run.tuned import Tuning

_SEARCH_SHARE = 0.55  # of a budget; the rest is for trying the winners everywhere, and the finals
_FINAL_SHARE = 0.2  # of the time that a lone search's final has
_FIRST_SHAPES = 3  # the first has this many times more effort than a late one besides, the second half of that, ...
_LEAST_PATIENCE, _MOST_PATIENCE = 8, 32
_A_GAIN = 0.02
_MOST_SEEDS = 6
_ALL_ROUNDERS = 4
_FEWEST_RIVALS = 16  # for a shape that the budget left no search of its own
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
            seconds = effort * USUAL_SECONDS / (1 + _FIRST_SHAPES) if self._flags.unbounded else seconds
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
            self._ranking = others
            self._hold_final(allowance)
        self.seconds += time.monotonic() - started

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


def tune_shapes(
    tasks: list[Task], flags: SearchFlags, record: RunRecord, protocol: Protocol, tuning: Tuning, deadline: float | None
) -> list[Shape]:
    """In the order of the tasks."""
    started, shapes = time.monotonic(), dict[int, Shape]()
    efforts = [1 + _FIRST_SHAPES / (1 + done) for done in range(len(tasks))]
    say(f"tuning {count_of(len(tasks), 'shape')} of {tasks[0].program.name} on {tasks[0].executor.device.name}")
    built: list[Configuration] = []
    cut_off = started + _SEARCH_SHARE * (deadline - started) if deadline else math.inf
    try:
        for done, place in enumerate(_most_different_first(tasks)):
            task = tasks[place]
            if done and time.monotonic() >= cut_off:  # it only meets the winners
                shapes[place] = Shape(task, replace(flags, strategy="random", warm_start=[]), record, protocol, tuning)
                shapes[place].search(0, 0, cut_off)
                continue
            nearest = sorted(shapes.values(), key=lambda shape: distance(task.setting, shape.task.setting))
            known = list(islice(filter(None, (shape.experience(task.space) for shape in nearest)), MOST_SOURCES))
            winners = (one for shape in nearest for one in shape.leaders()[:1])
            seeds = [*_new_valid(winners, task.space, min(_MOST_SEEDS, (flags.evaluations or 99) // 2))]
            seeds += _new_valid(iter(built), task.space, len(built))
            shapes[place] = shape = Shape(task, flags, record, protocol, tuning, known, seeds)
            share = (cut_off - time.monotonic()) * efforts[done] / sum(efforts[done:]) if deadline else None
            built = shape.search(share, efforts[done], cut_off)
            shape.finds = shape.points.keys() - {one for other in nearest for one in other.points}
            say(f"{time.monotonic() - started:7.1f} s  {done + 1}/{len(tasks)}  {_outcome(shape)}")
        _meet(list(shapes.values()), tuning, deadline)
    except KeyboardInterrupt:
        for shape in shapes.values():
            shape.record_choices()
        raise
    for shape in shapes.values():
        shape.record_choices()
    return [shapes[place] for place in range(len(tasks))]


def _most_different_first(tasks: list[Task]) -> Iterator[int]:
    """From the middle, so that each later shape has one near it to learn from."""
    settings = [task.setting for task in tasks]
    sample = settings[:: 1 + len(settings) // 32]
    place = min(range(len(tasks)), key=lambda at: sum(distance(settings[at], other) for other in sample))
    gaps = dict.fromkeys(range(len(tasks)), math.inf)
    while gaps:
        yield place
        gaps = {at: min(gap, distance(settings[at], settings[place])) for at, gap in gaps.items() if at != place}
        place = max(gaps, key=gaps.__getitem__, default=0)


def _new_valid(configurations: Iterator[Configuration], space: Space, most: int) -> Iterator[Configuration]:
    seen: set[Configuration] = set()
    for configuration in configurations:
        if len(seen) >= most:
            return
        if configuration not in seen and configuration in space:
            seen.add(configuration)
            yield configuration


def _outcome(shape: Shape) -> str:
    where = f"{label_of(shape.task.setting | {'device': None})}: {len(shape.points)} tried"
    for leader in shape.leaders()[:1]:
        best = shape.results[leader]
        value = describe_value(shape.objective.value(best), shape.objective.expression)
        return f"{where}, {value}  {describe_configuration(best)}"
    return f"{where}, and none worked"


def scopes_of(shapes: Sequence[Shape]) -> list[str]:
    """Who competes in each rule: all variants only if the default's was searched everywhere, as for any choice."""
    variants = list(dict.fromkeys(name for shape in shapes for name in shape.task.space.grids))
    for shape in shapes:
        if not (usual := shape.untuned_job(ALL_VARIANTS, {})) or usual.variant.name not in shape.task.space.grids:
            return variants
    return [ALL_VARIANTS, *variants] if len(variants) == 1 else [ALL_VARIANTS]


def _meet(shapes: list[Shape], tuning: Tuning, deadline: float | None) -> None:
    task, is_new = shapes[0].task, any(shape.is_new for shape in shapes)
    # On a CPU the quickest trial is too often luck for the runner-up to be left out.
    each = 2 if is_new and task.profile.paired else 1
    scopes = dict.fromkeys([ALL_VARIANTS, *scopes_of(shapes)])
    winners = [one for among in scopes for shape in shapes for one in shape.leaders(among)[:each]]
    defaults = (one for among in scopes_of(shapes) for shape in shapes if (one := shape.untuned(among)))
    winners = list(dict.fromkeys([*winners, *defaults, *_kept_before(shapes, tuning)]))
    searched = [shape for shape in shapes if shape.was_searched]
    if is_new:
        winners += _all_rounders(searched, winners)
    if is_new and len(searched) < len(shapes):
        runners_up = (one for own in zip_longest(*(shape.leaders()[:3] for shape in searched)) for one in own if one)
        winners = list(dict.fromkeys([*winners, *runners_up]))[: max(_FEWEST_RIVALS, len(winners))]
    say(f"trying {count_of(len(winners), 'configuration')} on every shape")
    for done, shape in enumerate(reversed(shapes)):  # the last one's arrays are still there
        left = max(deadline - time.monotonic(), 0) / (len(shapes) - done) / 2 if deadline else math.inf
        # With the likely best first, the slow ones get only one launch.
        near = min(searched, key=lambda other: distance(shape.task.setting, other.task.setting)).speeds()
        shape.meet(
            sorted(winners, key=lambda one: -near.get(one, 0)), min(_FINAL_SHARE * task.profile.final_seconds, left)
        )


def _kept_before(shapes: list[Shape], tuning: Tuning) -> Iterator[Configuration]:
    """A new rule replaces the last one, so it has to measure what that kept."""
    for rule in (origin.choice["rule"] for origin in tuning.rules[:1]):
        for option in rule["options"][: rule["kept"]]:
            found = (shape.task.space.find(option["variant"], option["tunables"]) for shape in shapes)
            yield from islice(filter(None, found), 1)


def _all_rounders(shapes: list[Shape], winners: list[Configuration]) -> list[Configuration]:
    """The most robust configuration may win nowhere. A shape that one has not met counts as a middling result."""
    speeds = defaultdict(list)
    for shape in shapes:
        for configuration, speed in shape.speeds().items():
            speeds[configuration].append(speed)
    usual = fmean([speed for own in speeds.values() for speed in own] or [0])
    others = (one for one, own in speeds.items() if one not in winners and min(own) > 0)
    return sorted(others, key=lambda one: -fmean([usual, usual, *speeds[one]]))[:_ALL_ROUNDERS]
