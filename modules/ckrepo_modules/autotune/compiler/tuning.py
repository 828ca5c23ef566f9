"""Runs a search for each problem within the budget, confirms its gain over -O3, and records the choice."""

import math
import time
from dataclasses import replace
from typing import Any

from ckrepo import CkError
from ckrepo.actions import OtherKeys
from ckrepo.errors import VerdictError
from ckrepo.terminal import say
from ckrepo_modules.autotune.compiler.bench import FlagBench
from ckrepo_modules.autotune.compiler.search import FlagSearch
from ckrepo_modules.autotune.compiler.space import LEVELS, Flags, FlagSpace, find_space
from ckrepo_modules.autotune.flags import NONE, USUAL_SECONDS, CompilerFlags, SearchFlags
from ckrepo_modules.ck.compilers import described_flags
from ckrepo_modules.common.metrics import Objective, describe_value
from ckrepo_modules.common.point import Point, describe_point
from ckrepo_modules.compare.verdicts import compare_pairs
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.observer import observed_metrics
from ckrepo_modules.engine.protocol import Protocol, repetition_seconds
from ckrepo_modules.engine.run_record import RecordFlags, RunRecord
from ckrepo_modules.program.description.compiler_flags import FLAGS, USUAL_LEVEL, holds_flags
from ckrepo_modules.program.description.model import Job, Program
from ckrepo_modules.program.runner import runner_of, with_flags
from ckrepo_modules.run.action import FAILED_POINT, describe_run
from ckrepo_modules.run.decisions import record_search
from ckrepo_modules.run.flags import ProgramFlags, open_executors
from ckrepo_modules.run.measure import plan_jobs
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.run.tuned import Tuning

Result = dict[str, Any]

_YARDSTICK: Flags = (USUAL_LEVEL,)
_LEAST_CONFIRMED = 0.01
_FINAL_SHARE, _PRUNING_SHARE = 0.1, 0.25  # of the time, at most
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 50
_PRUNING_STEPS = 3  # beside one for each flag of the best set


def tune_flags(
    program: Program,
    flags: ProgramFlags,
    search: SearchFlags,
    compiler: CompilerFlags,
    observers: tuple[str, ...],
    recording: RecordFlags,
    params: OtherKeys,
) -> Result:
    started = time.monotonic()
    if flags.cluster or search.space or search.warm_start or search.strategy != SearchFlags.strategy:
        raise CkError("--compiler-flags has a search of its own: drop --cluster, --space, --warm-start and --strategy")
    fixed = str(params.get(FLAGS, ""))
    if any(word.startswith("-O") for word in fixed.split()):
        raise CkError("--flags are added to every set that --compiler-flags tries, so leave out the level")
    listed = described_flags(compiler.flag_space) if compiler.flag_space else None
    if not any(FLAGS in variant.tune for variant in with_flags(program).variants.values()):
        raise _no_compiler(program.name)
    sweep = Sweep(program, flags, OtherKeys({**params, FLAGS: USUAL_LEVEL}, params.flags))
    search = replace(search, objective=search.objective or Objective().expression)
    name = program.name if recording.record is None else recording.record
    recording = replace(recording, record=None if name.lower() == NONE else name)
    protocol = Protocol(timeout=flags.timeout, observers=observers)
    with open_executors(sweep.program, flags) as executors:
        work = [(job, executor) for executor in executors for job in plan_jobs(sweep, executor)]
        spaces = [find_space(_compiler_of(job), listed) for job, _ in work]
        if search.dry_run:
            return {"compiler_flags": None, "space_size": spaces[0].size, "options": spaces[0].options, "points": []}
        searches = []
        with RunRecord("autotune", recording, [FLAGS]) as record:
            for done, ((job, executor), space) in enumerate(zip(work, spaces, strict=True)):
                left = search.budget and (started + search.budget - time.monotonic()) / (len(work) - done)
                tuning = Tuning(program, executor.device, search, observed=observed_metrics(observers))
                task = _Task(job, fixed, executor, tuning, protocol, record, given=params)
                searches.append(task.run(space, search, left or (USUAL_SECONDS if search.unbounded else math.inf)))
    points = [point for one in searches for point in one.pop("points")]
    result = searches[0] | describe_run(program, executors, points, record) | {"searches": searches}
    if failed := [one["default"] for one in searches if not one["best"]]:
        message = f"nothing was searched, as {USUAL_LEVEL} gives {failed[0]['status']}: {failed[0].get('message', '')}"
        raise VerdictError(message, code=FAILED_POINT, result=result)
    return result


def _compiler_of(job: Job) -> list[str]:
    if not (FLAGS in job.tuning and (compiler := runner_of(job).flag_compiler(job))):
        raise _no_compiler(f"the variant {job.variant.name}")
    return compiler


def _no_compiler(subject: str) -> CkError:
    advice = f"if a script or make runs one, add the tunable `{FLAGS}: [-O3]`, and pass {{{FLAGS}}} on"
    return CkError(f"{subject} is not built with GCC or Clang; {advice}")


def _sampled(point: Point, objective: Objective) -> Point:
    """With the objective as a metric of each repetition, though it may be an expression, or a size."""
    if (value := objective.value(point)) is None:
        return point
    samples, name = point["samples"], objective.expression
    rounds = ({key: one[at] for key, one in samples.items() if at < len(one)} for at in range(len(samples["time_ms"])))
    values = [objective.value(point | {"metrics": point["metrics"] | metrics}) for metrics in rounds]
    sampled: Point = {**point, "metrics": {name: value}, "samples": {name: values}}
    return sampled


class _Task:
    def __init__(
        self,
        job: Job,
        fixed: str,
        executor: Executor,
        tuning: Tuning,
        protocol: Protocol,
        record: RunRecord,
        *,
        given: OtherKeys,
    ) -> None:
        self._tuning, self._record = tuning, record
        self._is_listed = holds_flags(FLAGS, tuning.program.variants[job.variant.name].tune.get(FLAGS, ()))
        standing = tuning.winner(job, job.variant.name)
        self._standing = standing[0] if standing and standing[0].variant.name == job.variant.name else None
        if self._standing:  # the other tunables keep their tuned values
            job = replace(
                job, tuning=job.tuning | {key: one for key, one in self._standing.tuning.items() if key not in given}
            )
        self._bench = FlagBench(job, fixed, executor, tuning.objective or Objective(), protocol, record)

    def run(self, space: FlagSpace, flags: SearchFlags, seconds: float) -> Result:
        started, bench = time.monotonic(), self._bench
        result: Result = {"compiler_flags": None, "best": None, "gain": None, "interval": None, "finalists": []}
        works = bench.costs([_YARDSTICK], None)[0] < math.inf
        result["default"] = usual = bench.point(_YARDSTICK)
        space = space if usual["verified"] else space.exact()
        if works:
            say(f"tuning {bench.job(_YARDSTICK).program.name}, {describe_point(usual)}: {space.size} flags")
            search = FlagSearch(bench, space, self._starts(space), flags.seed)
            rounds = self._search(search, started, seconds, flags.evaluations or math.inf)
            result |= self._confirm(search.best, rounds) | {"pruned": search.is_pruned}
        return result | {
            "objective": bench.objective.expression,
            "points": list(bench.points.values()),
            "space_size": space.size,
            "built": len(bench.binaries),
            "measured": len(bench.points),
            "taken_by_run": self._is_listed and self._record.entry is not None,
            "seconds": time.monotonic() - started,
        }

    def _starts(self, space: FlagSpace) -> list[Flags]:
        earlier = tuple(str(self._standing.tuning.get(FLAGS, "")).split()) if self._standing else ()
        smallest = [] if self._bench.objective.is_speed else [("-Os",)]
        is_set = earlier and earlier[0].startswith("-O")
        return list(dict.fromkeys([_YARDSTICK, *([earlier] if is_set else []), *smallest, *((one,) for one in LEVELS)]))

    def _search(self, search: FlagSearch, started: float, seconds: float, evaluations: float) -> int:
        """Returns the number of rounds for which time was left."""
        bench, began = self._bench, time.monotonic()
        # A sample is two launches, of which the first warms the caches.
        one_round = 4 * max(repetition_seconds(bench.point(_YARDSTICK)["metrics"]), 1e-6)
        rounds = int(min(max(_FINAL_SHARE * seconds / one_round, _FEWEST_ROUNDS), _MOST_ROUNDS))
        deadline = started + seconds - rounds * one_round

        def step() -> float:
            return (time.monotonic() - began) / len(bench.binaries)

        def may_search() -> bool:
            reserve = min(step() * (len(search.best) + _PRUNING_STEPS), _PRUNING_SHARE * seconds)
            return len(bench.binaries) < evaluations and time.monotonic() + reserve < deadline

        def gained() -> None:
            value = describe_value(bench.objective.value(bench.point(search.best)), bench.objective.expression)
            say(f"{time.monotonic() - started:7.1f} s  #{len(bench.binaries):<4} {value}  {bench.line(search.best)}")

        search.run(may_search, lambda: time.monotonic() + step() < deadline, gained)
        return rounds

    def _confirm(self, best: Flags, rounds: int) -> Result:
        bench = self._bench
        usual, found = bench.job(_YARDSTICK), bench.job(best)
        earlier = [self._standing] if self._standing and self._is_listed else []
        jobs = {str(job.tuning): job for job in (*earlier, found, usual)}
        points = bench.final(list(jobs.values()), rounds if len(jobs) > 1 else _FEWEST_ROUNDS)
        default = points[usual]
        rivals = sorted((job for job in points if job is not usual), key=lambda job: bench.cost(points[job]))
        pairs = [("", _sampled(points[job], bench.objective), _sampled(default, bench.objective)) for job in rivals]
        rows = compare_pairs(pairs, threshold=_LEAST_CONFIRMED, interleaved=True, objective=bench.objective)["rows"]
        confirmed = {job: row for job, row in zip(rivals, rows, strict=True) if row["verdict"] == "faster"}
        # An unconfirmed lead must not become the choice; an earlier one has to be met, if it is to give way.
        kept = {
            job: point for job, point in points.items() if job is not found or job in confirmed or best == _YARDSTICK
        }
        if self._is_listed:
            record_search(self._record, self._tuning, kept, list(kept.values()))
        winner = next(iter(confirmed), usual)
        result: Result = {"default": default, "finalists": [points[job] for job in (*rivals, usual)]}
        if (row := confirmed.get(winner)) and row["ratio"]:
            result |= {
                "gain": 1 / row["ratio"],
                "interval": row["interval"] and sorted(1 / end for end in row["interval"]),
            }
        is_ok = points[winner]["status"] == "ok"
        return result | {"best": points[winner] if is_ok else None, "compiler_flags": winner.tuning[FLAGS]}
