"""How each row of a CSV file ended: by its `status`, or by a column such as `correct`, `exit_code` or `error`."""

from collections.abc import Mapping

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.common.point import STATUSES, Status
from ckrepo_modules.importers.csv_numbers import MISSING
from ckrepo_modules.importers.csv_sheet import Sheet
from ckrepo_modules.importers.fields import plain_name, typed

_STATUS_WORDS: dict[str, Status] = {
    **{status: status for status in STATUSES},
    **dict.fromkeys(("", "pass", "passed", "success", "correct", "done"), "ok"),
    **dict.fromkeys(("fail", "failed", "failure", "error", "crash"), "crashed"),
    **dict.fromkeys(("wrong", "incorrect", "mismatch"), "wrong_result"),
    **dict.fromkeys(("timed_out", "time_out"), "timeout"),
    "skip": "skipped",
}
_YES, _NO = ("true", "yes", "y", "1"), ("false", "no", "n", "0")
_CHECK_WORDS: dict[str, Status] = {
    **_STATUS_WORDS,
    **dict.fromkeys(_YES, "ok"),
    **dict.fromkeys((*_NO, "fail", "failed"), "wrong_result"),
}
# The words that a column of each name may hold. `check: no` can mean that nothing was checked, so it is no failure.
_COLUMNS: dict[str, Mapping[str, Status]] = {
    **dict.fromkeys(("correct", "is_correct", "correctness", "valid", "match", "passed"), _CHECK_WORDS),
    **dict.fromkeys(("ok", "success"), _CHECK_WORDS | dict.fromkeys(_NO, "crashed")),
    **dict.fromkeys(("result", "outcome"), _STATUS_WORDS),
    **dict.fromkeys(
        ("pass", "check", "validation", "verification", "verified"),
        _STATUS_WORDS | dict.fromkeys(("fail", "failed"), "wrong_result"),
    ),
}
_EXIT_CODES = {"exit_code", "exitcode", "exit_status", "return_code", "returncode"}
_ERRORS = {"error", "error_message", "exception"}


def outcomes_in(column: str, cells: list[str]) -> dict[str, Status] | None:
    """The status that each cell stands for, if both its name and its values show the column to be an outcome."""
    name = plain_name(column)
    if name not in _COLUMNS and name not in _EXIT_CODES | _ERRORS:
        return None
    said = [cell for cell in dict.fromkeys(cells) if cell.casefold() not in MISSING]
    if name in _EXIT_CODES and all(isinstance(typed(cell), int) for cell in said):
        return {cell: "crashed" if typed(cell) else "ok" for cell in said}
    if name in _ERRORS and all(isinstance(typed(cell), str) and not cell[0].isdigit() for cell in said):
        return {cell: "ok" if cell.casefold() in (*_NO, "ok") else "crashed" for cell in said}
    if (words := _COLUMNS.get(name)) and all(plain_name(cell) in words for cell in said):
        return {cell: words[plain_name(cell)] for cell in said}
    return None


def read_outcomes(
    sheet: Sheet, status: str | None, messages: list[str], others: Mapping[str, list[str]]
) -> tuple[list[Status], list[str]]:
    """Each row's status and message. A row is ok only if neither its status nor one of the `others` objects."""
    statuses: list[Status] = ["ok"] * len(sheet.lines)
    if status:
        cells = sheet.columns[status]
        words = {cell: plain_name(cell) for cell in dict.fromkeys(cells)}
        for cell, word in words.items():
            if word not in _STATUS_WORDS:
                line = sheet.lines[cells.index(cell)]
                raise CkError(f"line {line}: {cell[:40]!r} is not a status{suggest(word, STATUSES)}")
        statuses = [_STATUS_WORDS[words[cell]] for cell in cells]
    for column, cells in others.items():
        outcomes = outcomes_in(column, cells) or {}
        for row, cell in enumerate(cells):
            if (outcome := outcomes.get(cell, "ok")) != "ok":
                statuses[row] = outcome if statuses[row] == "ok" else statuses[row]
                messages[row] = messages[row] or f"{column}: {cell}"
    return statuses, messages
