"""The pieces of a point that several formats spell alike: units, dates, parameters and metrics."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.common.metrics import Direction, find_metric
from ckrepo_modules.common.point import RESERVED_COLUMNS, Point, Provenance, Status
from ckrepo_modules.common.statistics import middle
from ckrepo_modules.importers.dates import to_timestamp
from ckrepo_modules.importers.document import Document

_RENAMED = RESERVED_COLUMNS - {"cold_cache"}  # the table itself renames a parameter of that name

_UNIT_SPELLINGS = {
    1e3: "s sec secs second seconds",
    1.0: "ms msec msecs msecond millis millisecond milliseconds miliseconds",  # the last is Kernel Tuner's spelling
    1e-3: "us μs usec usecs usecond micros microsecond microseconds",
    1e-6: "ns nsec nsecs nsecond nanos nanosecond nanoseconds",
}
MILLISECONDS = {word: factor for factor, words in _UNIT_SPELLINGS.items() for word in words.split()}
_RATE_NAMES = {"gflops": "gflops", "gflop/s": "gflops", "gflops/s": "gflops", "gbps": "gbps", "gb/s": "gbps"}
_CONTAINERS = frozenset({list, dict})
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?|[0-9][eE][-+]?[0-9]{1,2})")


def milliseconds_in(unit: str) -> float:
    try:
        return MILLISECONDS[unit.strip().casefold()]
    except KeyError:
        raise CkError(f"{unit[:40]!r} is not a unit of time; expected s, ms, us or ns") from None


def plain_name(name: str) -> str:
    """`Time (ms)`, `TIME-MS` and `timeMs` are all time_ms."""
    return "_".join(re.findall(r"(?:[^\W_]|/)+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name).casefold()))


def match_name(wanted: str, names: Collection[str]) -> str | None:
    """The name as the file spells it."""
    return wanted if wanted in names else next((name for name in names if plain_name(name) == plain_name(wanted)), None)


def find_name(wanted: str, names: Collection[str], flag: str) -> str:
    if (name := match_name(wanted, names)) is None:
        raise CkError(f"{flag} names {wanted[:80]!r}, which it does not have{suggest(wanted, names)}")
    return name


def unless_none(names: list[str] | None) -> list[str]:
    """The names in a flag that can also say `none`."""
    return [] if names in (None, ["none"]) else list(names or ())


def declare(name: str, unit: str = "", direction: Direction | None = None) -> dict[str, dict[str, Any]]:
    """A metric for the provenance. Without a direction, its name or else its unit may tell one."""
    name = metric_name(name)
    direction = direction or find_metric(name).direction or find_metric(f"value ({unit})").direction
    return {name: {key: value for key, value in (("unit", unit), ("direction", direction)) if value}}


def metric_name(name: str) -> str:
    """ck-lite's own name for a rate. A name that the table already uses gets a trailing underscore."""
    return _RATE_NAMES.get(name.casefold()) or parameter_name(name)


def parameter_name(name: str) -> str:
    return f"{name}_" if name in _RENAMED else name


def typed(text: str) -> int | float | str:
    """A parameter that was written as text. What only resembles a number, such as 007, stays text."""
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text


def typed_column(name: str, texts: Collection[str], *, whole_as_int: bool = False) -> dict[str, Any]:
    """The value of each distinct text. Versions stay text, as 3.10 is not 3.1; 0.50 beside 0.25 is a number."""
    values = {text: typed(text) for text in texts}
    numbers = {text: value for text, value in values.items() if not isinstance(value, str)}
    padded = len({len(text.partition(".")[2]) for text in numbers}) == 1
    version = r"[1-9][0-9]*\.[12]0" if padded else r"[0-9]+\.[1-9]0"
    version = r"[0-9]+\.[0-9]*0" if "version" in name.casefold() else version
    whole = {
        text: int(value) for text, value in numbers.items() if whole_as_int and not value % 1 and abs(value) < 2**53
    }
    others = [value for text, value in numbers.items() if text not in whole]
    if len(set(others)) < len(others) or any(re.fullmatch(version, text) for text in numbers):
        return {text: text for text in texts}
    return values | whole


def typed_rows(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The parameters of a file's rows, with the numbers that were written as text read."""
    texts = defaultdict(set)
    for row in rows:
        for name, value in row.items():
            if isinstance(value, str):
                texts[name].add(value)
    values = {name: typed_column(name, column) for name, column in texts.items()}
    return [
        parameters({name: values[name][value] if isinstance(value, str) else value for name, value in row.items()})
        for row in rows
    ]


def numbered(cases: Iterable[tuple[str, dict[str, Any]]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Variants with their parameters. Two benchmarks of one name are two things, so the second becomes `name #2`."""
    seen = Counter[tuple[str, str]]()
    for variant, params in cases:
        seen[case := (variant, repr(params))] += 1
        yield variant if seen[case] == 1 else f"{variant} #{seen[case]}", params


def parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values that fit in a cell, under names that the table leaves free."""
    if _RENAMED.isdisjoint(values) and _CONTAINERS.isdisjoint(map(type, values.values())):
        return dict(values)
    return {
        parameter_name(name): json.dumps(value) if isinstance(value, list | dict) else value
        for name, value in values.items()
    }


def numeric_metrics(values: Mapping[str, Any]) -> dict[str, float]:
    """Those that are numbers, also if they were written as text."""
    metrics = {}
    for name, value in values.items():
        if type(value) in (float, int, str):
            with suppress(ValueError, OverflowError):
                metrics[metric_name(name)] = float(value)
    return metrics


def measured(
    variant: str, params: dict[str, Any], times_ms: list[float], metrics: dict[str, float], provenance: Provenance
) -> Point:
    """A good point. Its time is the median of `times_ms`; without samples, `metrics` holds the file's summary."""
    return {
        "variant": variant,
        "params": params,
        "status": "ok",
        "metrics": {"time_ms": middle(times_ms), **metrics} if times_ms else metrics,
        "samples": {"time_ms": times_ms} if times_ms else {},
        "provenance": provenance,
    }


def unmeasured(variant: str, params: dict[str, Any], status: Status, message: str, provenance: Provenance) -> Point:
    """A failed or skipped point. Whatever time the file shows for it is no measurement."""
    point = measured(variant, params, [], {}, provenance)
    point["status"] = status
    point["message"] = " ".join(message.split())
    return point


def dated(point: Point, date: str | None, document: Document) -> Point:
    """Give the point the date that a tool noted."""
    if date and (timestamp := to_timestamp(date)):
        point["timestamp"] = timestamp
    elif date:
        document.warn("a date in it cannot be read, or can be in two ways, so the time of the import stands for it")
    return point


def tuning_provenance(names: Sequence[str]) -> Provenance:
    """Constants count as swept too, so that a short run lines up with a long one of the same space."""
    return {"tunables": list(names), "swept": list(names)}
