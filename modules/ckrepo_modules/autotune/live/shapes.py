"""Searches many shapes on one device. Each learns from those before it, and then every winner meets every shape."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from statistics import fmean

from ckrepo import CkError
from ckrepo.terminal import count_of, say
from ckrepo_modules.autotune.experience import MOST_SOURCES
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.autotune.live.shape import MOST_EFFORT, Shape
from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.autotune.output import describe_configuration
from ckrepo_modules.autotune.strategy import Configuration, Space
from ckrepo_modules.common.metrics import describe_value
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.experiment.choices import ALL_VARIANTS
from ckrepo_modules.experiment.labels import label_of
from ckrepo_modules.experiment.nearest import distance
from ckrepo_modules.experiment.rules import describe_option
from ckrepo_modules.experiment.storage.records import Option
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.limits import skip_reason, suits
from ckrepo_modules.run.stored_choices import Origin
from ckrepo_modules.run.tuned import Tuning

_SEARCH_SHARE = 0.55  # of a budget; the rest is for trying the winners everywhere, and the finals
_FINAL_SHARE = 0.2  # of the time that a lone search's final has
_MOST_SEEDS = 6
_ALL_ROUNDERS = 4
_FEWEST_RIVALS = 16  # for a shape that the budget left no search of its own


def tune_shapes(
    tasks: list[Task], flags: SearchFlags, record: RunRecord, protocol: Protocol, tuning: Tuning, deadline: float | None
) -> list[Shape]:
    """In the order of the tasks."""
    started, shapes = time.monotonic(), dict[int, Shape]()
    efforts = [1 + (MOST_EFFORT - 1) / (1 + done) for done in range(len(tasks))]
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
    is_limited = any(point["status"] == "ok" for point in shape.results.values())
    return f"{where}, and none {'can win' if is_limited else 'worked'}"


def scopes_of(tasks: Sequence[Task], tuning: Tuning) -> list[str]:
    """Who competes in each rule. As for any choice, it is all variants only if the default's was searched everywhere,
    and none that the last such rule keeps was left out, though it suits.
    """
    variants = list(dict.fromkeys(name for task in tasks for name in task.space.grids))
    left_out = {one["variant"] for _, one in _kept_before(tasks, tuning, [ALL_VARIANTS])} - {*variants}
    for task in tasks:
        usual, *others = (_untuned(task, tuning, among) for among in (ALL_VARIANTS, *left_out))
        if not usual or usual.variant.name not in task.space.grids:
            return variants
        if any(job and suits(job) and not skip_reason(job) for job in others):
            return variants
    return [ALL_VARIANTS, *variants] if len(variants) == 1 else [ALL_VARIANTS]


def _untuned(task: Task, tuning: Tuning, among: str) -> Job | None:
    return tuning.default(tuning.scope(among, task.problem), task.problem)


def check_rivals(tasks: Sequence[Task], tuning: Tuning) -> None:
    """A new rule replaces the last one at every size, so a narrow search would undo a wide one."""
    for origin, option in _kept_before(tasks, tuning, scopes_of(tasks, tuning)):
        name = option["variant"]
        if not any(task.space.find(name, option["tunables"]) for task in tasks):
            searched = (_untuned(task, tuning, name) for task in tasks if name in task.space.grids)
            if any(job and tuning.job_of(option, job) for job in searched):
                raise CkError(
                    f"the new rule would replace that of {origin.entry.cid}, but the search leaves out "
                    f"{describe_option(option)}, which that keeps; search its values too, take them out of "
                    "program.yaml, or give --record=none"
                )


def _kept_before(tasks: Sequence[Task], tuning: Tuning, scopes: Sequence[str]) -> Iterator[tuple[Origin, Option]]:
    """What the rules keep that now apply to these shapes."""
    found = (tuning.rule(tuning.scope(among, task.problem), task.problem) for among in scopes for task in tasks)
    for origin in {id(one): one for one in found if one}.values():
        rule = origin.choice["rule"]
        yield from ((origin, option) for option in rule["options"][: rule["kept"]])


def _meet(shapes: list[Shape], tuning: Tuning, deadline: float | None) -> None:
    task, is_new = shapes[0].task, any(shape.is_new for shape in shapes)
    # On a CPU the quickest trial is too often luck for the runner-up to be left out.
    each = 2 if is_new and task.profile.paired else 1
    tasks = [shape.task for shape in shapes]
    scopes = scopes_of(tasks, tuning)
    winners = [one for among in (ALL_VARIANTS, *scopes) for shape in shapes for one in shape.leaders(among)[:each]]
    defaults = (one for among in scopes for shape in shapes if (one := shape.untuned(among)))
    # A new rule replaces the last one, so it has to measure what that kept.
    earlier = (
        next(filter(None, (own.space.find(option["variant"], option["tunables"]) for own in tasks)), None)
        for _, option in _kept_before(tasks, tuning, [ALL_VARIANTS, *scopes])
    )
    winners = list(dict.fromkeys([*winners, *defaults, *filter(None, earlier)]))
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


def _all_rounders(shapes: list[Shape], winners: list[Configuration]) -> list[Configuration]:
    """The most robust configuration may win nowhere. A shape that one has not met counts as a middling result."""
    speeds = defaultdict(list)
    for shape in shapes:
        for configuration, speed in shape.speeds().items():
            speeds[configuration].append(speed)
    usual = fmean([speed for own in speeds.values() for speed in own] or [0])
    others = (one for one, own in speeds.items() if one not in winners and min(own) > 0)
    return sorted(others, key=lambda one: -fmean([usual, usual, *speeds[one]]))[:_ALL_ROUNDERS]
