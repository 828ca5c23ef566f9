"""For each point, what a reader must know before setting it beside the conclusion."""

from ckrepo_modules.common.point import is_failure
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.report.contests import Contest

CHOSEN, BEST, MENDED = "chosen", "best", "mended since"
_QUICK, _OLDER, _REPEATED = "quick trial", "older revision", "run again"
MEANINGS = {
    CHOSEN: "the winner that a search or a sweep recorded",
    BEST: "the best value of a problem that has no recorded winner",
    _QUICK: "a search's short measurement, which can be lucky",
    _REPEATED: "a later point of the same case counts in its place",
    _OLDER: "measured before the source was last changed, so it does not compete",
    MENDED: "it failed, but the same case worked in a later run",
}


def mark_rows(table: Table, current: Table, newest: Table, contests: list[Contest]) -> list[str]:
    """`current` has the rows of the latest revisions, and `newest` one of those for each case."""
    roles: dict[tuple[str, ...], list[str]] = {}
    keys = {id(contest.table): contest.table for contest in contests}
    identities = {key: part.keys(["experiment", "point"]) for key, part in keys.items()}
    for contest in contests:
        for role, row in {CHOSEN if contest.is_chosen else BEST: contest.winner, **contest.rivals}.items():
            roles.setdefault(identities[id(contest.table)][row], []).append(role)
    of_current, of_newest = (set(one.keys(["experiment", "point"])) for one in (current, newest))
    cases = table.keys(table.distinguishing_columns)
    statuses, orders, quick, runs = table.column("status"), table.orders, table.column("quick"), table.column("run_id")
    last = {cases[row]: row for row in sorted(range(len(table)), key=orders.__getitem__)}
    origins, marks = table.column("origin"), []
    for row, identity in enumerate(table.keys(["experiment", "point"])):
        own, later = [*roles.get(identity, ()), *[_QUICK] * quick[row]], last[cases[row]]
        is_repetition = origins[row] == "imported" and runs[row] == runs[later]  # such rows count together
        if identity not in of_current:
            own.append(_OLDER)
        elif identity not in of_newest and not is_repetition:
            own.append(_REPEATED)
        if identity not in of_newest and is_failure(statuses[row]) and statuses[later] == "ok" and not is_repetition:
            own.append(MENDED)
        marks.append(", ".join(own))
    return marks
