"""Says what each column of a CSV file holds: a metric, a fact about the point, or a parameter."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ckrepo import CkError
from ckrepo_modules.common.point import RESERVED_COLUMNS
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import ImportOptions
from ckrepo_modules.importers.csv_numbers import is_numeral
from ckrepo_modules.importers.fields import find_name, plain_name

_FACTS = {"variant", "program", "dataset", "status", "message", "device", "device_type", "driver", "timestamp"}
_EXPORTED_FACTS = {"machine", "run_id", "cold_cache", "quick", "source_hash", "samples"}
_EXPORTED_LABELS = {"compiler", "note", "commit", "dirty"}  # even where they look like numbers
_OWN_METRICS = {"time_ms_low", "time_ms_high", "gflops", "gbps", "max_abs_diff", "rel_error"}
_PROSE = {"note", "notes", "comment", "comments", "remark", "remarks"}
_TIME_WORDS = {"time", "runtime", "duration", "elapsed"}
_PROBLEM_NAMES = {"n", "m", "k", "size", "problem_size", "order", "rows", "cols", "nnz", "length", "elements", "bytes"}
_PROBLEM_NAMES |= {"matrix", "input", "file", "name", "benchmark", "test", "case", "shape", "batch", "batch_size"}
# Nothing should be chosen across these.
_PROBLEM_NAMES |= {"kernel", "machine", "host", "hostname", "gpu", "cpu", "id", "dataset_file"}
_COUNTER = re.compile(
    r"(run|rep|repeat|repetition|replicate|trial|attempt|sample|iteration)(_?(no|nr|number)|_?(?P<id>id|idx|index))?"
)
_ROW_ID = re.compile(r"(row_?)?(id|uid|uuid|idx|index)|row")
_MOMENT = re.compile(r"(start|begin|end|stop|finish)_?(time|timestamp|ts)|(started|ended|finished)(_at)?")


class Roles(NamedTuple):
    """Each maps ck-lite's name to the column's."""

    metrics: dict[str, str]
    facts: dict[str, str]
    params: dict[str, str]
    labels: dict[str, str]  # only an exported file has them
    exported: bool  # ck-lite wrote the file
    outcomes: list[str]  # the columns beside `status` that tell how a row ended


def is_measurement(name: str, options: ImportOptions) -> bool:
    plain = plain_name(name)
    named = {plain_name(wanted) for wanted in (options.time, *(options.metrics or ())) if wanted}
    return plain in named or _is_time(plain) or _known_metric(plain) is not None


def is_tunable(name: str) -> bool:
    return plain_name(name) not in _PROBLEM_NAMES


def is_exported(names: list[str]) -> bool:
    return {"point", "experiment", "status"} <= set(names)


def assign_roles(columns: dict[str, list[str]], options: ImportOptions, metrics: Iterable[str]) -> Roles:
    ignored = {find_name(name, columns, "--ignore") for name in options.ignore or ()}
    names = [name for name in columns if name not in ignored]
    named_metrics = {find_name(name, names, "--metrics") for name in options.metrics or ()}.union(metrics)
    time = _time_column([name for name in names if name not in named_metrics or plain_name(name) == "time_ms"], options)
    exported = is_exported(names)
    # The table has its parameters before the status, and its metrics and labels after.
    later = set(names[names.index("status") :]) - RESERVED_COLUMNS if exported else set()
    labels = {name for name in later - named_metrics if _is_label(name, columns[name])}
    named_metrics |= later - labels
    roles = Roles({}, {}, {}, {}, exported, [])
    for name in names:
        plain = plain_name(name)
        if name == time:
            group, own_name = roles.metrics, "time_ms"
        elif name in labels:
            group, own_name = roles.labels, name
        elif known := _known_metric(plain):
            group, own_name = roles.metrics, known
        elif name in named_metrics or _is_time(plain) or plain.endswith("_time_ms"):
            group, own_name = roles.metrics, fields.metric_name(name)
        elif plain in _FACTS or (exported and name in _EXPORTED_FACTS):
            group, own_name = roles.facts, plain
        elif plain in _PROSE or (exported and name in RESERVED_COLUMNS):
            continue
        else:
            group, own_name = roles.params, fields.parameter_name(name)
        if own_name in group:
            raise CkError(f"{group[own_name]!r} and {name!r} both give {own_name}; leave one out with --ignore")
        group[own_name] = name
    if not roles.metrics:
        raise CkError("no column is left that holds a measurement; name one with --time or --metrics")
    return roles


def _is_label(name: str, cells: list[str]) -> bool:
    return name in _EXPORTED_LABELS or not any(is_numeral(cell, "point") or is_numeral(cell, "comma") for cell in cells)


def find_counters(params: dict[str, list[Any]], options: ImportOptions) -> list[str]:
    """The columns that only tell one row or repetition from the next: those in --counters, or else such as `rep`."""
    if options.counters is not None:
        return [find_name(name, params, "--counters") for name in fields.unless_none(options.counters)]
    tuned = set(map(plain_name, options.tunables or ()))
    return [name for name in params if (plain := plain_name(name)) not in tuned and _is_counter(plain, params[name])]


def _is_counter(plain: str, values: list[Any]) -> bool:
    """Both the name and the values must fit: an `id` can name a problem, and an `end_time` can be a setting."""
    if found := _COUNTER.fullmatch(plain):
        return bool(found["id"]) or _counts(values)
    if _ROW_ID.fullmatch(plain) and 1 < len(values) == len(set(values)):
        is_numbering = set(map(type, values)) == {int} and _counts(values)
        return is_numbering or all(re.fullmatch(r"[0-9a-fA-F-]{8,}", str(value)) for value in values)
    return is_moment(plain) and any(map(_is_clock_reading, set(values) - {None}))


def is_moment(plain: str) -> bool:
    return _MOMENT.fullmatch(plain) is not None


def _is_clock_reading(value: Any) -> bool:
    """A date, a time of day, Unix time, or a number with more decimals than anyone would type."""
    return bool(re.search(r"\d[-:/.]\d", value)) if isinstance(value, str) else value >= 1e9 or value != round(value, 3)


def _counts(values: list[Any]) -> bool:
    """Whether they go up by one, as 1, 01 or run1 do. A fifth may have been dropped as outliers."""
    found = [re.fullmatch(r"[^\W\d]*[ _#-]?([0-9]{1,18})", str(value)) for value in set(values) - {None}]
    numbers = [int(match[1]) for match in found if match]
    return len(numbers) == len(found) > 0 and len(numbers) >= 0.8 * (max(numbers) - min(numbers) + 1)


def _known_metric(plain: str) -> str | None:
    name = plain if plain in _OWN_METRICS else fields.metric_name(plain)
    return name if name in _OWN_METRICS else None


def unit_of(plain: str) -> str | None:
    unit = re.split("[_/]", plain)[-1]
    return unit if unit in fields.MILLISECONDS else None


def _is_time(plain: str) -> bool:
    word, *rest = re.split("[_/]", plain.replace("_in_", "_"))
    return (word in _TIME_WORDS and (not rest or (len(rest) == 1 and unit_of(plain) is not None))) or plain == "seconds"


def _time_column(names: list[str], options: ImportOptions) -> str | None:
    if options.time:
        return find_name(options.time, names, "--time")
    times = [name for name in names if plain_name(name) == "time_ms"] or [n for n in names if _is_time(plain_name(n))]
    if shares := [name for name in times if "%" in name]:
        raise CkError(f"{shares[0]!r} is a share, not a time; name the time with --time")
    if len(times) > 1:
        raise CkError(f"{times[0]!r} and {times[1]!r} both look like the time; choose one with --time")
    return times[0] if times else None
