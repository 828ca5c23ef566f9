"""Tunes each problem on each device, and gathers the results."""

import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from ckrepo import CkError
from ckrepo.actions import OtherKeys
from ckrepo.errors import VerdictError
from ckrepo_modules.autotune.experience import named_tables
from ckrepo_modules.autotune.explorer import find_strategy
from ckrepo_modules.autotune.flags import WorkloadFlags
from ckrepo_modules.autotune.live.baseline import Baseline
from ckrepo_modules.autotune.live.front import FrontTuner
from ckrepo_modules.autotune.live.progress import progress_of
from ckrepo_modules.autotune.live.rule import make_rules
from ckrepo_modules.autotune.live.shapes import check_rivals, tune_shapes
from ckrepo_modules.autotune.live.task import Task, TuningRequest
from ckrepo_modules.autotune.live.tuner import Tuner
from ckrepo_modules.autotune.output import describe_front
from ckrepo_modules.autotune.setup import Setup
from ckrepo_modules.autotune.workload.cases import MAX_SHAPES, read_cases
from ckrepo_modules.common.limits import split_limit
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.multi_device import merged
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.experiment.choices import rank_points
from ckrepo_modules.experiment.labels import label_of
from ckrepo_modules.run.executors import open_executors
from ckrepo_modules.run.output import describe_statuses
from ckrepo_modules.run.result import describe_run
from ckrepo_modules.verdict.judge import BROKEN_CODE

Result = dict[str, Any]


def tune_program(setup: Setup, workload: WorkloadFlags, params: OtherKeys) -> Result:
    program, flags, search = setup.program, setup.flags, setup.search
    plan = read_cases(workload.cases, program) if workload.cases else workload.plan
    request = TuningRequest(program, flags, search, params, plan)
    if workload.given and len(request.problems) > MAX_SHAPES:
        raise CkError(f"{len(request.problems):,} shapes are more than the limit of {MAX_SHAPES:,}; take a sample")
    if search.pareto and workload.given:
        raise CkError("--pareto is for one problem at a time; leave out --plan, --cases and --keep")
    find_strategy(search.strategy)
    named_tables(search.warm_start or ())
    with open_executors(program, flags) as executors:
        by_executor = [[request.task(problem, executor) for problem in request.problems] for executor in executors]
        tasks = [task for own in by_executor for task in own]
        if search.dry_run:
            counts = [_count(task) for task in tasks]
            return counts[0] | {"searches": counts, "best": None, "points": []}
        for task in tasks:
            if not task.space.size:
                where = label_of(task.setting)
                raise CkError(f"no configuration meets the constraints on {where}; list more values, or loosen them")
        for own in by_executor:
            tuning = setup.tuning(own[0].executor.device)  # checks the objective
            if workload.given and setup.recording.record:
                check_rivals(own, tuning)
        swept = {name for task in tasks for variant in task.variants for name in variant.tune}
        with RunRecord("autotune", setup.recording, swept) as record:
            # On one machine, builds for one device would disturb the timings of another.
            queues = [[own] for own in by_executor] if flags.cluster else [by_executor]
            tune = partial(_tune_together, request, workload.keep) if workload.given else _tune_each
            found = list(merged([tune(queue, setup, record) for queue in queues]))
    searches, rules = [one for one in found if "best" in one], [one for one in found if "best" not in one]
    points = [point for one in searches for point in one.pop("points")]
    result: Result = searches[0] | describe_run(program, executors, points, record) | {"searches": searches}
    result |= {"rule": next(iter(rules), None), "rules": rules} if workload.given else {}
    winners = {one["best"]["variant"] for one in searches if one["best"]}
    result["notes"] = [note for note in result["notes"] if note.partition(": ")[0] in winners]
    for one in searches:
        if not one["best"]:
            raise VerdictError(_why_none_won(one, points), code=BROKEN_CODE, result=result)
    return result


def _why_none_won(search: Result, points: list[Point]) -> str:
    if doubt := next((point["message"] for point in points if point["status"] == "ok" and "message" in point), ""):
        return f"no configuration can win: {doubt}"
    if "ok" in search["statuses"] and (limit := split_limit(search["objective"])[1]):
        return f"no configuration that worked has {limit} on {label_of(search['setting'])}"
    return f"no configuration worked: {describe_statuses(search['statuses']) or 'none was tried'}"


def _count(task: Task) -> Result:
    return {
        "setting": task.setting,
        "space_size": task.space.size,
        "exact": task.space.exact,
        "variants": {name: grid.size for name, grid in task.space.grids.items()},
    }


def _tune_each(by_device: list[list[Task]], setup: Setup, record: RunRecord) -> Iterator[Result]:
    """Each task gets an equal share of the time that is left, and learns from those before it."""
    search, protocol, front, started = setup.search, setup.protocol, setup.front, setup.started
    deadline, tasks = search.budget and started + search.budget, [task for own in by_device for task in own]
    for done, task in enumerate(tasks):
        keys = task, search, record, protocol, setup.tuning(task.executor.device)
        tuner = FrontTuner(front, *keys) if front else Tuner(*keys)
        tuner.baseline = baseline = Baseline(task, record, protocol)
        with progress_of(tuner, search, started) as report:
            tuner.run(started, deadline and max(deadline - started, 1e-3) / (len(tasks) - done), report)
        found = (
            describe_front([tuner.results[one] for one in tuner.front()], front)
            if isinstance(tuner, FrontTuner)
            else {}
        )
        found |= {
            "baseline": baseline.point,
            "baseline_value": baseline.point and tuner.objective.value(baseline.point),
        }
        yield _describe(tuner, time.monotonic() - started) | found
        started = time.monotonic()


def _tune_together(
    request: TuningRequest, keep: int | None, by_device: list[list[Task]], setup: Setup, record: RunRecord
) -> Iterator[Result]:
    """For each device, a result for each shape and then one for each rule."""
    started = setup.started
    deadline = setup.search.budget and started + setup.search.budget
    for done, tasks in enumerate(by_device):
        tuning = setup.tuning(tasks[0].executor.device)
        own = deadline and started + (deadline - started) / (len(by_device) - done)
        shapes = tune_shapes(tasks, setup.search, record, setup.protocol, tuning, own)
        for shape, weight in zip(shapes, request.weights, strict=True):
            yield _describe(shape, shape.seconds) | {"weight": weight, "searched": shape.was_searched}
        yield from make_rules(shapes, request, keep, record, tuning)
        started = time.monotonic()


def _describe(tuner: Tuner, seconds: float) -> Result:
    best, default, objective = tuner.best, tuner.default, tuner.objective
    return _count(tuner.task) | {
        "best": best,
        "points": list(tuner.points.values()),
        "finalists": rank_points(tuner.finalists.values(), objective),
        "default": default,
        "objective": objective.expression,
        "maximize": objective.maximize,
        "value": best and objective.value(best),
        "default_value": default and objective.value(default),
        "statuses": dict(Counter(point["status"] for point in tuner.results.values())),
        "resumed": len(tuner.history.resumed),
        "seconds": seconds,
        "warm_start": [source.label for source in tuner.history.experience],
        "unmet": tuner.unmet,
        "unlisted": tuner.task.program.variants[best["variant"]].unlisted(best["params"]) if best else [],
    }
