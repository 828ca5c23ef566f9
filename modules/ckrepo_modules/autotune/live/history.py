"""What the repositories already hold for a task: points to resume from, and points to be guided by."""

from contextlib import suppress
from typing import NamedTuple

from ckrepo import CkError
from ckrepo_modules.autotune.experience import gather_experience, group_rows, named_tables, rows_in
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.autotune.strategy import Configuration, Experience
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.results import Ledger
from ckrepo_modules.experiment.search import find_points
from ckrepo_modules.experiment.table import Table


class History(NamedTuple):
    held: dict[Configuration, Point]  # in the order they were first evaluated
    runs: list[str]  # the earlier searches that this one carries on, whole
    experience: list[Experience]


def read_history(task: Task, flags: SearchFlags, ledger: Ledger, protocol: Protocol) -> History:
    held, runs = _resume(task, ledger, protocol)
    if flags.warm_start is None:
        tables = []
        for entry in dict.fromkeys(entry for entry, _ in find_points(program=task.program.name)):
            with suppress(CkError):  # guidance is not worth failing for
                table = Table.load([entry])
                tables.append(table.filter(name == task.program.name for name in table.column("program")))
    else:
        tables = named_tables(flags.warm_start)
    # Points that the search resumes from are results, not hints.
    resumed = {point["provenance"].get("source_hash") for point in held.values()}
    for place, table in enumerate(tables):
        if ledger.entry and table.entries[0].directory == ledger.entry.directory:
            pairs = zip(_is_here(table, task), table.column("source_hash"), strict=True)
            tables[place] = table.filter(not (here and source in resumed) for here, source in pairs)
    return History(held, runs, gather_experience(tables, task.space, flags, task.setting))


def _is_here(table: Table, task: Task) -> list[bool]:
    setting = task.setting | {"program": task.program.name}
    if not all(map(table.has, setting)):
        return [False] * len(table)
    wanted = [value or None for value in setting.values()]
    return [[value or None for value in key] == wanted for key in table.keys(list(setting))]


def _resume(task: Task, ledger: Ledger, protocol: Protocol) -> tuple[dict[Configuration, Point], list[str]]:
    if not ledger.entry or ledger.flags.again:
        return {}, []
    table = Table.load([ledger.entry])
    table = table.filter(_is_here(table, task))
    inside: dict[int, Configuration] = {}
    for variant, members in group_rows(table.column("variant")).items():
        if grid := task.space.grids.get(variant):
            rows = rows_in(table.take(members), grid)
            for member, row, allowed in zip(members, rows.tolist(), grid.allows(rows), strict=True):
                if allowed:
                    inside[member] = Configuration(variant, tuple(row))
    held = {}
    for configuration in dict.fromkeys(inside[row] for row in sorted(inside)):
        if point := ledger.held(task.job(configuration), protocol, task.executor.devices, in_full=False):
            held[configuration] = point
    resumed = {point["provenance"].get("run_id") for point in held.values()}
    runs = group_rows(table.column("run_id"))
    return held, [run for run, rows in runs.items() if run in resumed and all(row in inside for row in rows)]
