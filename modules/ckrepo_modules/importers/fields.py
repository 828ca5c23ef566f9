"""The pieces of a point that several formats spell alike: units, dates, parameters and metrics."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.common.metrics import Direction, find_metric
from ckrepo_modules.common.point import RESERVED_COLUMNS, Point, Provenance, Status
from ckrepo_modules.common.statistics import middle

UNNAMED_VARIANT = "default"
NO_PROVENANCE: Provenance = {}
_RENAMED = RESERVED_COLUMNS - {"cold_cache"}  # the table itself renames a parameter of that name

_UNIT_SPELLINGS = {
    1e3: "s sec secs second seconds",
    1.0: "ms msec msecs millis millisecond milliseconds miliseconds",  # the last is Kernel Tuner's spelling
    1e-3: "us μs usec usecs micros microsecond microseconds",
    1e-6: "ns nsec nsecs nanos nanosecond nanoseconds",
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
        raise CkError(f"{unit[:40]!r} is no unit of time; expected s, ms, us or ns") from None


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


def parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values that fit in a cell, under names that the table leaves free."""
    if _RENAMED.isdisjoint(values) and _CONTAINERS.isdisjoint(map(type, values.values())):
        return dict(values)
    return {
        parameter_name(name): json.dumps(value) if isinstance(value, list | dict) else value
        for name, value in values.items()
    }


def numeric_metrics(values: Mapping[str, Any]) -> dict[str, float]:
    return {
        metric_name(name): float(value)
        for name, value in values.items()
        if type(value) is float or (type(value) is int and value.bit_length() < 1000)
    }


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


def dated(point: Point, date: str | None) -> Point:
    """Give the point the file's date, if that can be read. One with no zone counts as UTC."""
    if date and (timestamp := to_timestamp(date)):
        point["timestamp"] = timestamp
    return point


@lru_cache(maxsize=64)
def to_timestamp(date: str) -> str | None:
    date = date.strip().removesuffix(" UTC")
    try:
        moment = datetime.fromisoformat(date) if date[:1].isdigit() else datetime.strptime(date, "%a %b %d %X %Y")
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")
    except (ValueError, OverflowError):
        return None


def tuning_provenance(names: Sequence[str]) -> Provenance:
    """Constants count as swept too, so that a short run lines up with a long one of the same space."""
    return {"tunables": list(names), "swept": list(names)}
