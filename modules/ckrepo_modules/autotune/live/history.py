"""What the repositories already hold for a task: points to resume from, and points to be guided by."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ckrepo import CkError
from ckrepo_modules.autotune.experience import MOST_SOURCES, gather_experience, named_tables, rows_in
from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.autotune.strategy import Configuration, Experience
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.result_cache import ResultCache
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.experiment.columns import parameter_column
from ckrepo_modules.experiment.search import find_experiments
from ckrepo_modules.experiment.table import Table, group_rows


class History(NamedTuple):
    resumed: dict[Configuration, Point]  # in the order they were first evaluated
    experience: list[Experience]


def read_history(
    task: Task,
    objective: Objective,
    warm_start: list[str] | None,
    record: RunRecord,
    protocol: Protocol,
    known: Sequence[Experience] = (),
) -> History:
    """`known` is what this run has found on other problems. Records are read only to add to too little of that."""
    resumed = _resume(task, record.cache, protocol)
    if len(known) >= MOST_SOURCES:
        return History(resumed, list(known))
    tables = named_tables(warm_start or ())
    entries = [*find_experiments(task.program.name), *filter(None, [record.entry])] if warm_start is None else []
    for entry in {entry.directory: entry for entry in entries}.values():
        with suppress(CkError):  # guidance is not worth failing for
            table = Table.load([entry])
            tables.append(table.filter(name == task.program.name for name in table.column("program")))
    # Points that the search resumes from are results, not hints.
    keys = {point["key"] for point in resumed.values()}
    tables = [table.filter(key not in keys for key in table.reuse_keys) for table in tables]
    if known:
        tables = [table.filter(run != record.run_id for run in table.column("run_id")) for table in tables]
    return History(resumed, [*known, *gather_experience(tables, task.space, objective, task.setting)][:MOST_SOURCES])


def _resume(task: Task, cache: ResultCache, protocol: Protocol) -> dict[Configuration, Point]:
    """The table narrows the space to the configurations that are worth looking up."""
    problem = {parameter_column(name): value for name, value in task.problem.params.items()}
    if not (table := cache.table) or not all(map(table.has, problem)):
        return {}
    table = table.filter(key == tuple(problem.values()) for key in table.keys(list(problem)))
    inside: dict[int, Configuration] = {}
    for (variant,), members in group_rows(table, ["variant"]).items():
        if grid := task.space.grids.get(variant):
            rows = rows_in(table.take(members), grid)
            for member, row, allowed in zip(members, rows.tolist(), grid.allows(rows), strict=True):
                if allowed:
                    inside[member] = Configuration(variant, tuple(row))
    jobs = {task.job(one): one for one in dict.fromkeys(inside[row] for row in sorted(inside))}
    return {jobs[job]: point for job, point in cache.lookup(jobs, protocol, task.executor.devices).items()}
