"""One problem's search within its time, the confirmation of its gain over -O3, and the choice that it records."""

import math
import time
from dataclasses import replace
from typing import Any

from ckrepo.actions import OtherKeys
from ckrepo.terminal import say
from ckrepo_modules.autotune.compiler.bench import FlagBench, sampled_values
from ckrepo_modules.autotune.compiler.search import FlagSearch
from ckrepo_modules.autotune.compiler.space import LEVELS, Flags, FlagSpace
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.common.front import front_of
from ckrepo_modules.common.limits import parse_objective
from ckrepo_modules.common.metrics import Objective, describe_value
from ckrepo_modules.common.point import Point, describe_point
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.protocol import SETTLED_MS, Protocol, repetition_seconds
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.program.description.compiler_flags import FLAGS, USUAL_LEVEL, holds_flags
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.run.decisions import record_search
from ckrepo_modules.run.tuned import Tuning
from ckrepo_modules.verdict.judge import compare_pairs

Result = dict[str, Any]

_YARDSTICK: Flags = (USUAL_LEVEL,)
_LEAST_CONFIRMED = 0.01
_FINAL_SHARE = 0.06  # of the time, at most
_FEWEST_ROUNDS, _MOST_ROUNDS = 12, 50
_MOST_KEPT = 4  # of the sets that led one search, for the front


class FlagTask:
    """With several objectives in `front`, each gets a search, and so does their product."""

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

    def run(self, space: FlagSpace, flags: SearchFlags, front: list[Objective], seconds: float) -> Result:
        started, bench = time.monotonic(), self._bench
        result: Result = {"compiler_flags": None, "best": None, "gain": None, "interval": None, "finalists": []}
        bench.try_quickly([_YARDSTICK], None)
        result["default"] = usual = bench.point(_YARDSTICK)
        space = space if usual["verified"] else space.exact()
        if bench.cost_of(_YARDSTICK) < math.inf:
            say(f"tuning {bench.job(_YARDSTICK).program.name}, {describe_point(usual)}: {space.size} flags")
            for objective in front:
                objective.require(usual)
            aims = list(dict.fromkeys([bench.objective, *front, *([_product(front)] if front else [])]))
            launch = max(repetition_seconds(usual["metrics"]), 1e-6)
            one_round = 2 * len(aims) * launch * (1 + (launch * 1e3 <= SETTLED_MS))  # a short one has a warm-up
            rounds = int(min(max(_FINAL_SHARE * seconds / one_round, _FEWEST_ROUNDS), _MOST_ROUNDS))
            searches, deadline = [], started + seconds - rounds * one_round
            for done, aim in enumerate(aims):
                bench.aim_at(aim)
                evaluations = (flags.evaluations or math.inf) * (done + 1) / len(aims)
                share = (deadline - time.monotonic()) / (len(aims) - done)
                searches.append(self._search(space, flags.seed + done, started, share, evaluations))
            bench.aim_at(aims[0])
            others = [one for search in searches for one in search.leaders[-_MOST_KEPT:]] if front else []
            result |= self._confirm(searches[0].best, others, rounds, front)
            result["pruned"] = searches[0].is_pruned
        return result | {
            "objective": bench.objective.expression,
            "points": list(bench.points.values()),
            "space_size": space.size,
            "built": len(bench.binaries),
            "measured": len(bench.points),
            "taken_by_run": self._is_listed and self._record.entry is not None,
            "seconds": time.monotonic() - started,
        }

    def _starts(self) -> list[Flags]:
        earlier = tuple(str(self._standing.tuning.get(FLAGS, "")).split()) if self._standing else ()
        smallest = () if self._bench.objective.is_speed else ("-Os",)
        starts = (_YARDSTICK, earlier, smallest, *((level,) for level in LEVELS))
        return list(dict.fromkeys(flags for flags in starts if flags and flags[0].startswith("-O")))

    def _search(self, space: FlagSpace, seed: int, started: float, seconds: float, evaluations: float) -> FlagSearch:
        bench, deadline = self._bench, time.monotonic() + seconds

        def step() -> float:
            return (time.monotonic() - started) / len(bench.binaries)

        def gained() -> None:
            value = describe_value(bench.objective.value(bench.point(search.best)), bench.objective.expression)
            say(f"{time.monotonic() - started:7.1f} s  #{len(bench.binaries):<4} {value}  {bench.line(search.best)}")

        search = FlagSearch(bench, space, self._starts(), seed, lambda: (deadline - time.monotonic()) / step())
        search.run(lambda: len(bench.binaries) < evaluations, gained)
        return search

    def _confirm(self, best: Flags, others: list[Flags], rounds: int, front: list[Objective]) -> Result:
        bench = self._bench
        usual = bench.job(_YARDSTICK)
        earlier = [self._standing] if self._standing and self._is_listed else []
        sets = {bench.binary(flags): flags for flags in (*others, best, _YARDSTICK)}.values()
        jobs = list({str(job.tuning): job for job in (*map(bench.job, sets), *earlier, usual)}.values())
        details = {"pareto": [objective.expression for objective in front]} if front else {}
        points = bench.final(jobs, rounds if len(jobs) > 1 else _FEWEST_ROUNDS, details)
        default = points[usual]
        rivals = sorted((job for job in points if job is not usual), key=lambda job: bench.rank(points[job]))
        pairs = [("", _sampled(points[job], bench.objective), _sampled(default, bench.objective)) for job in rivals]
        rows = compare_pairs(pairs, threshold=_LEAST_CONFIRMED, interleaved=True, objective=bench.objective)["rows"]
        confirmed = {job: row for job, row in zip(rivals, rows, strict=True) if row["verdict"] == "faster"}
        # An unconfirmed lead must not become the choice; an earlier one has to be met, if it is to give way.
        kept = {job: point for job, point in points.items() if job in (usual, *confirmed, *earlier)}
        if self._is_listed:
            record_search(self._record, self._tuning, kept, list(kept.values()))
        winner = next(iter(confirmed), usual)
        result: Result = {"default": default, "finalists": [points[job] for job in (*rivals, usual)]}
        if (row := confirmed.get(winner)) and row["ratio"]:
            result["gain"] = 1 / row["ratio"]
            result["interval"] = row["interval"] and sorted(1 / end for end in row["interval"])
        if front:
            costs = {job: [one.cost(one.value(point)) for one in front] for job, point in points.items()}
            result["front"] = [points[job] for job in front_of(costs)]
        is_ok = points[winner]["status"] == "ok"
        return result | {"best": points[winner] if is_ok else None, "compiler_flags": winner.tuning[FLAGS]}


def _product(objectives: list[Objective]) -> Objective:
    """Its best lies between theirs."""
    factors = (f" {'/' if one.maximize else '*'} ({parse_objective(one.expression).text})" for one in objectives)
    return Objective("1" + "".join(factors))


def _sampled(point: Point, objective: Objective) -> Point:
    """With the objective as its one metric."""
    if (value := objective.value(point)) is None:
        return point
    name, values = objective.expression, sampled_values(point, objective)
    sampled: Point = {**point, "metrics": {name: value}, "samples": {name: values}}
    return sampled
