"""Measures a sweep's jobs: in batches, on all executors, reusing what the experiment holds."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from ckrepo.terminal import is_watched, say
from ckrepo_modules.common.point import Point, describe_point
from ckrepo_modules.engine.build_pool import builders_for
from ckrepo_modules.engine.executor import BATCH_SIZE, Executor
from ckrepo_modules.engine.multi_device import merged
from ckrepo_modules.engine.protocol import Measurement, Protocol
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.program.description.model import Job, Problem
from ckrepo_modules.run.sweep import Chooser, Sweep, check_some_fit

Batches = list[list[Job]]


def plan_jobs(sweep: Sweep, executor: Executor, tuned: Chooser = lambda default, _: default) -> list[Job]:
    problems: dict[Any, Problem] = {}
    jobs = {}
    for case in sweep.cases:
        if case.problem.key not in problems:
            problems[case.problem.key] = executor.with_facts(sweep.program, case.problem)
        for job in sweep.jobs(replace(case, problem=problems[case.problem.key]), executor.device, tuned):
            jobs[job.problem.key, job.variant.name, str(job.tuning)] = job
    check_some_fit(list(jobs.values()))
    return list(jobs.values())


def make_batches(jobs: Iterable[Job], executor: Executor) -> Batches:
    """Each batch has one problem, and its share of every variant."""
    by_problem: dict[Any, dict[str, list[Job]]] = {}
    for job in jobs:
        by_problem.setdefault(job.problem.key, {}).setdefault(job.variant.name, []).append(job)
    size = max(BATCH_SIZE, builders_for(executor.device))
    batches = []
    for by_variant in by_problem.values():
        rows = [[job for job in row if job] for row in itertools.zip_longest(*by_variant.values())]
        # Several devices each need some of a lone problem.
        wanted = max(1, len(executor.devices) // len(by_problem))
        step = max(1, min(size // len(by_variant), -(-len(rows) // wanted)))
        batches += [[job for row in rows[start : start + step] for job in row] for start in range(0, len(rows), step)]
    return batches


def measure_jobs(work: Mapping[Executor, Sequence[Job]], protocol: Protocol, record: RunRecord) -> dict[Job, Point]:
    """A point for each job, in order."""
    points: dict[Job, Point] = {}
    missing = {}
    for executor, jobs in work.items():
        for program in {job.program for job in jobs}:  # also where every point is reused
            record.keep_sources(program)
        if not protocol.save_outputs:
            points |= record.cache.lookup(jobs, protocol, executor.devices)
        missing[executor] = make_batches((job for job in jobs if job not in points), executor)
    points |= measure_batches(missing, protocol, record)
    return {job: points[job] for jobs in work.values() for job in jobs}


def measure_batches(
    work: Mapping[Executor, Batches],
    protocol: Protocol,
    record: RunRecord,
    check: Callable[[Job, Measurement], None] | None = None,
    details: Mapping[Job, dict[str, Any]] | None = None,
) -> dict[Job, Point]:
    """`check` may refuse a measurement before it is recorded. `details` go into the points' provenance."""
    points = {}
    total = sum(len(batch) for batches in work.values() for batch in batches)
    streams = [executor.measure(batches, protocol) for executor, batches in work.items()]
    with progress(total, "point") as advance, closing(merged(streams)) as measured:
        for job, measurement in measured:
            if check:
                check(job, measurement)
            points[job] = record.add(job, measurement, protocol, **(details[job] if details else {}))
            if measurement.printed:
                say(measurement.printed)
            advance(describe_point(points[job]))
    return points


@contextmanager
def progress(total: int, unit: str) -> Iterator[Callable[[str], None]]:
    if total < 2 or not is_watched():
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit, leave=False, dynamic_ncols=True) as bar:

        def advance(latest: str) -> None:
            bar.set_postfix_str(latest, refresh=False)
            bar.update()

        yield advance
