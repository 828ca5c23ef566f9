"""Failed points, grouped by cause."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from ckrepo.terminal import printable
from ckrepo_modules.common.point import is_failure
from ckrepo_modules.experiment.labels import label_of, row_labels
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.report.marks import MENDED

_AMOUNT = re.compile(r"(?<![\w.])(?<!code )(?<!signal )(?<!status )(0x[\da-f]+|\d[\d,.]*(e[-+]?\d+)?)")
_MOST_CASES = 5


class Cause(NamedTuple):
    number: int
    status: str
    message: str
    points: int
    mended: int
    shared: str  # what all of its points have, and others do not
    cases: list[str]
    log: str


def group_failures(table: Table) -> list[list[int]]:
    """Rows with one status, and messages that differ only in amounts. The largest group is first."""
    groups = defaultdict(list)
    for row, (status, message) in enumerate(table.keys(["status", "message"])):
        if is_failure(status):
            groups[status, _AMOUNT.sub("#", message or "")].append(row)
    return sorted(groups.values(), key=len, reverse=True)


def describe_causes(table: Table, groups: list[list[int]], marks: list[str]) -> list[Cause]:
    """Those that still fail come first."""
    names, causes = table.varying(["device", *table.case_columns, *table.tunables]) if groups else [], []
    for number, rows in enumerate(groups, 1):
        own, points = table.take(rows), table.points(rows[:1])
        shared = {name: own.column(name)[0] for name in names if len(rows) > 1 and not own.varying([name])}
        mended = Counter(MENDED in marks[row] for row in rows)[True]
        first, cases = points[0], row_labels(own.take(range(min(len(rows), _MOST_CASES))), names or ["variant"])
        log = printable(first.get("log", ""))
        causes.append(
            Cause(number, first["status"], first.get("message", ""), len(rows), mended, label_of(shared), cases, log)
        )
    return sorted(causes, key=lambda cause: cause.mended == cause.points)
