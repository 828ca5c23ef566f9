"""`run --commits`: one sweep at each commit of a range."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from ckrepo import CkError
from ckrepo.errors import VerdictError
from ckrepo.terminal import count_of
from ckrepo.values import Count
from ckrepo_modules.common.point import Point, is_history_point
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.protocol import Measurement, Protocol
from ckrepo_modules.engine.result_cache import reuse_key
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.program.description.model import Job, Program
from ckrepo_modules.program.git_state import place_of
from ckrepo_modules.repo.commits import commits_in, subjects_of
from ckrepo_modules.repo.git import commit_of
from ckrepo_modules.run.commit_programs import CommitPrograms, open_commits
from ckrepo_modules.run.measure import progress
from ckrepo_modules.run.passes import Passes
from ckrepo_modules.verdict.judge import BROKEN_CODE

MAX_COMMITS = 2000
LEAST_PASSES = 6
_WANTED_ERROR = 0.005  # of a level, for a step of 5% to stand out at its very commit
_ANCHORS = 2  # on each side of what is missing


@dataclass(frozen=True)
class BenchmarkFlags:
    """
    Args:
        benchmark: The program's files that stay as they are today, while the others follow the commits. By default
            they are program.yaml, the reference and what git does not track; and if the code lies above the
            program's directory, all in that directory but its kernels.
    """

    benchmark: list[str] | None = None


@dataclass(frozen=True)
class CommitFlags(BenchmarkFlags):
    """
    Args:
        commits: Measure these commits of the program's git repository: ranges as A..B, single revisions, or all.
        sample: With --commits, measure only this many of them, evenly spread.
    """

    commits: list[str] | None = None
    sample: Count | None = None

    def __post_init__(self) -> None:
        if self.commits is None and (self.sample or self.benchmark):
            name = "sample" if self.sample else "benchmark"
            raise CkError(f"--{name} goes with --commits; --param.{name} sets a program's own {name}")


def measure_commits(
    program: Program, work: Mapping[Executor, Sequence[Job]], protocol: Protocol, record: RunRecord, flags: CommitFlags
) -> tuple[list[Point], dict[str, Any]]:
    """The points, case by case and oldest commit first; and the keys that they add to the result."""
    cases = [(executor, job) for executor, jobs in work.items() for job in jobs]
    protocol = replace(protocol, max_time=protocol.max_time / len(cases))
    with open_commits(program, flags.benchmark) as programs:
        commits = _chosen(programs, flags)
        parent = commit_of(programs.top, f"{commits[0]}^")
        if (table := record.cache.table) and table.has("commit") and parent in table.column("commit"):
            commits.insert(0, parent)  # it ties this run to the one before
        points = [
            point
            for executor, job in cases
            for point in _measure_case(programs, commits, job, executor, protocol, record)
        ]
        subjects = subjects_of(programs.top, commits)
    rows = [
        {"commit": (commit := point["provenance"]["git"]["commit"]), "subject": subjects.get(commit, "")}
        | {"variant": point["variant"], "params": point["params"], "status": point["status"]}
        | {"time_ms": point["metrics"].get("time_ms")}
        for point in points
    ]
    return points, {"commits": commits, "rows": rows, "benchmark": programs.note}


def raise_if_none_ran(result: dict[str, Any]) -> None:
    if all(point["status"] != "ok" for point in result["points"]):
        message = f"the program ran at none of {count_of(len(result['commits']), 'commit')}"
        raise VerdictError(message, code=BROKEN_CODE, result=result)


def _chosen(programs: CommitPrograms, flags: CommitFlags) -> list[str]:
    parts = [commits_in(programs.top, part) for part in flags.commits or ()]
    commits = list(dict.fromkeys(commit for part in parts for commit in part))
    if not commits:
        raise CkError(
            f"--commits={','.join(flags.commits or ())} holds no commit; write the older one first, as OLD..NEW"
        )
    if min(len(commits), flags.sample or math.inf) > MAX_COMMITS:
        raise CkError(
            f"that is {len(commits):,} commits, and one run takes {MAX_COMMITS:,}; choose some with --sample=100"
        )
    if (count := flags.sample) and count < len(commits):
        last = len(commits) - 1
        commits = [commits[last - round(step * last / max(count - 1, 1))] for step in reversed(range(count))]
    if len(parts) > 1:
        commits.sort(key=lambda commit: place_of(programs.top, commit).get("number", 0))
    return commits


def _measure_case(
    programs: CommitPrograms, commits: list[str], like: Job, executor: Executor, protocol: Protocol, record: RunRecord
) -> list[Point]:
    jobs, unread = {}, {}
    for commit in commits:
        try:
            jobs[commit] = programs.job_at(commit, like)
        except CkError as error:
            unread[commit] = Measurement(like.device, "build_failed", str(error))
    held = _held(jobs, executor, protocol, record)
    first = {job.variant.source_hash: job for commit, job in reversed(jobs.items()) if commit not in held}
    passes = Passes(executor, protocol, programs.today)
    _take_passes(passes, list(first.values()))
    points = []
    for commit in commits:
        if commit in held:
            points.append(held[commit])
            continue
        if commit in unread:  # it has no source, so it is no revision
            job = replace(like, program=replace(like.program, commit=commit))
            job = replace(job, variant=replace(like.variant, source_hash="", format_1_hash=""))
            measurement = unread[commit]
        else:
            measurement = passes.measurements[first[(job := jobs[commit]).variant.source_hash]]
        points.append(record.add(job, measurement, protocol, history=place_of(programs.top, commit)))
    return points


def _held(jobs: dict[str, Job], executor: Executor, protocol: Protocol, record: RunRecord) -> dict[str, Point]:
    """The recorded points that stand. Those beside a missing commit are measured again, to tie the runs together."""
    if not (table := record.cache.table) or not table.has("commit"):
        return {}
    usable = record.cache.lookup(jobs.values(), protocol, executor.devices, of_any_revision=True)
    pairs, provenances = zip(table.column("commit"), table.reuse_keys, strict=True), table.provenances
    rows = {pair: row for row, pair in enumerate(pairs) if is_history_point(provenances[row])}
    found = {commit: rows.get((commit, reuse_key(job, protocol, job.device))) for commit, job in jobs.items()}
    has = [found[commit] is not None and job in usable for commit, job in jobs.items()]
    standing = [commit for at, commit in enumerate(jobs) if all(has[max(0, at - _ANCHORS) : at + _ANCHORS + 1])]
    points = table.points(found[commit] or 0 for commit in standing)
    return {commit: point | {"reused": True} for commit, point in zip(standing, points, strict=True)}


def _take_passes(passes: Passes, jobs: list[Job]) -> None:
    """Past the fewest, until the levels are known well enough or the time is up."""
    protocol = passes.protocol
    with progress(protocol.processes if jobs else 0, "pass") as advance:
        passes.take(jobs)
        deadline = time.monotonic() + protocol.max_time  # the first pass also builds
        while working := passes.working(jobs):
            advance(count_of(len(working), "distinct source"))
            if passes.count >= protocol.processes:
                errors = [level.error for job in working if (level := passes.level(job))] or [0]
                is_known = median(errors) <= (protocol.max_noise or 2 * _WANTED_ERROR) / 2
                if protocol.repetitions or is_known or time.monotonic() > deadline:
                    return
            passes.take(jobs)
