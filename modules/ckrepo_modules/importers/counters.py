"""Counters: CSV columns such as `rep` that only number the repetitions of a case, and so are no parameters."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, repeat
from statistics import median
from typing import Any

from ckrepo_modules.importers.contract import ImportOptions
from ckrepo_modules.importers.csv_columns import find_name, plain_name
from ckrepo_modules.importers.document import Document

_ORDINALS = "run|trial|repetition|replicate|replication|attempt|measurement"
_WORK = "iteration|iter|repeat|round"  # these can also say how much work was timed
_WORDS = f"{_ORDINALS}|{_WORK}|rep|sample"
_NUMBER = "(_?(no|nr|num|number))?"  # which one, or how many
_SURE_NAME = re.compile(rf"({_WORDS})_?(id|idx|index)")
_PLURAL_NAME = re.compile(rf"({_WORDS})e?s")
_NUMBERED = re.compile(r"[^\W\d]*[ _#-]?([0-9]{1,18})")  # 3, 03 or run3


def may_be_counter(name: str) -> bool:
    plain = plain_name(name)
    return any(re.fullmatch(pattern, plain) for pattern in (f"({_WORDS}){_NUMBER}", _SURE_NAME, _PLURAL_NAME))


def choose_counters(
    params: dict[str, list[Any]],
    cases: dict[str, list[str]],
    times: Sequence[float | None],
    options: ImportOptions,
    document: Document,
) -> list[str]:
    """As the user says, or else those whose name and values both fit. `cases` are the other columns that matter."""
    if options.counters is not None:
        named = {find_name(name, params, "--counters") for name in options.counters if options.counters != ["none"]}
        return [name for name in params if name in named]
    tuned = set(map(plain_name, options.tunables or ()))
    counters = []
    for name in params:
        if not may_be_counter(name) or plain_name(name) in tuned:
            continue
        if not (doubt := _doubt(name, params | cases, times)):
            counters.append(name)
        elif len(set(params[name])) > 1:
            document.warn(f"{name!r} is taken as a parameter, as {doubt}; if it numbers repetitions, give --counters")
    return counters


def _doubt(name: str, params: dict[str, list[Any]], times: Sequence[float | None]) -> str:
    """Why the column is no counter; empty if it is one."""
    plain, matches = plain_name(name), [_NUMBERED.fullmatch(str(value)) for value in set(params[name]) - {None}]
    numbers = {int(match[1]) for match in matches if match}
    if not matches or len(numbers) < len(matches):
        return "its values are not whole numbers"
    if _PLURAL_NAME.fullmatch(plain):
        return "its name tells how many, not which"
    if _SURE_NAME.fullmatch(plain):
        return ""
    low, high = min(numbers), max(numbers)
    if len(numbers) < 0.8 * (high - low + 1):  # a few may have been dropped as outliers
        return "its values do not count up by one"
    if low > 1 and len(numbers) < 3 and not re.fullmatch(_ORDINALS, plain):
        return "its values do not start at 0 or 1"
    may_be_work = not re.fullmatch(f"{_ORDINALS}|rep|sample", plain)
    return "the time grows with it" if may_be_work and _time_grows(name, params, times) else ""


def _time_grows(name: str, params: dict[str, list[Any]], times: Sequence[float | None]) -> bool:
    others = [values for other, values in params.items() if other != name]
    cases: dict[Any, dict[int, float]] = defaultdict(dict)
    for case, value, time in zip(
        zip(*others, strict=True) if others else repeat(()), params[name], times, strict=False
    ):
        if time and isinstance(value, int):
            cases[case][value] = time
    courses = [[case[value] for value in sorted(case)] for case in cases.values() if len(case) > 1]
    rises = [later > earlier for course in courses for earlier, later in pairwise(course)]
    return bool(rises) and sum(rises) >= 0.75 * len(rises) and median(c[-1] / c[0] for c in courses) >= 1.5
