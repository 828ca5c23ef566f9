"""For each point, what a reader must know before setting it beside the conclusion."""

from collections.abc import Iterator
from itertools import chain, compress

from ckrepo_modules.common.point import is_failure
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.report.contests import BEST, CHOSEN, MEASURED, Contest

MENDED = "mended since"
_QUICK, _OLDER, _REPEATED = "quick trial", "older revision", "run again"
MEANINGS = {
    CHOSEN: "the winner that a search or a sweep recorded",
    BEST: "the best value of a problem that has no recorded winner",
    _QUICK: "a search's short measurement, which can be lucky",
    _REPEATED: "a later point of the same case counts in its place",
    _OLDER: "measured before the source was last changed, so it does not compete",
    MENDED: "it failed, but the same case worked in a later run",
}


def mark_rows(table: Table, current: Table, newest: Table, contests: list[Contest], apart: list[str]) -> list[str]:
    """`current` has the rows of the latest revisions, and `newest` one of those for each case and `apart`."""
    marks = [""] * len(table)
    for row, mark in chain(_roles(table, contests), _doubts(table, current, newest, apart)):
        marks[row] = f"{marks[row]}, {mark}" if marks[row] else mark
    return marks


def _roles(table: Table, contests: list[Contest]) -> Iterator[tuple[int, str]]:
    places = {part: table.rows_of(part) for part in {contest.table for contest in contests}}
    for contest in contests:
        rows = places[contest.table]
        if contest.outcome != MEASURED:
            yield rows[contest.winner], contest.outcome
        for role, row in contest.rivals.items():
            yield rows[row], role


def _doubts(table: Table, current: Table, newest: Table, apart: list[str]) -> Iterator[tuple[int, str]]:
    yield from ((row, _QUICK) for row in compress(range(len(table)), table.column("quick")))
    if len(newest) == len(table):
        return
    of_current, cases = set(table.rows_of(current)), table.keys([*table.distinguishing_columns, *apart])
    last = {cases[row]: row for row in sorted(range(len(table)), key=table.orders.__getitem__)}
    statuses, origins, runs = map(table.column, ("status", "origin", "run_id"))
    for row in set(range(len(table))).difference(table.rows_of(newest)):
        later = last[cases[row]]
        is_repetition = origins[row] == "imported" and runs[row] == runs[later]  # such rows count together
        if row not in of_current:
            yield row, _OLDER
        elif not is_repetition:
            yield row, _REPEATED
        if is_failure(statuses[row]) and statuses[later] == "ok" and not is_repetition:
            yield row, MENDED
