"""Reads the numbers that a command reports, from its output or from a JSON file."""

import math
import re
from collections import deque
from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path

from ckrepo import CkError
from ckrepo.documents import parse_json
from ckrepo_modules.common.metrics import BUILT_IN
from ckrepo_modules.common.point import RESERVED_COLUMNS
from ckrepo_modules.program.runner import PointFailure, Sample

_NOT_METRICS = RESERVED_COLUMNS - BUILT_IN.keys()
_MS_IN_UNIT = {"time_s": 1e3, "time_us": 1e-3, "time_ns": 1e-6}
_OWN_TIME = "execution_time"
_NUMBER = re.compile(r"((?<![\w.)-])-)?(\d+(\.\d+|\.(?=[eE]))?|(?<![\w.])\.\d+)([eEdD][-+]\d+|[eE]\d+)?")
# No pattern's part of these is the number meant: 1,234.5 and 1,5 ms, or 1m2.5s and 1:02.5.
_COMPOUND = re.compile(
    r"(?<![\d,.])(\d{1,3}(,\d{3})+(\.\d+)?(?![\d,])|\d+,\d+(?= ?[a-zµ]))|\b(\d+[hm] ?)+[\d.]+s|\b\d+(:\d\d)+(\.\d+)?"
)
_NEAR = 40  # characters on either side of a match, in which its number may go on


def with_reported(sample: Sample, reported: Sample) -> Sample:
    """A reported time is taken as given, and the wall time stays beside it."""
    for name in sorted(reported.keys() & _MS_IN_UNIT):
        reported.setdefault("time_ms", reported[name] * _MS_IN_UNIT[name])
    if impossible := [name for name in ("time_ms", "wall_ms") if not 0 <= reported.get(name, 0) < math.inf]:
        raise PointFailure("wrong_result", f"it reports {reported[impossible[0]]} as its {impossible[0]}")
    return sample | ({"wall_ms": sample["time_ms"]} if "time_ms" in reported else {}) | reported


def metrics_in_text(patterns: Mapping[str, str], text: str) -> Sample:
    reported = {}
    for name, pattern in patterns.items():
        try:
            (last,) = deque(re.finditer(pattern, text, re.MULTILINE), maxlen=1)
            reported[name] = float(_whole_number(last, name))
        except (TypeError, ValueError) as error:
            advice = r"; (\S+) takes a number with an exponent too" if re.search(r"\d[eE][-+]\d", text) else ""
            message = f"its output has no number for {name} that matches {pattern!r}{advice}"
            raise PointFailure("wrong_result", message) from error
    return reported


def _whole_number(match: re.Match[str], name: str) -> str:
    """`([\\d.]+) s` finds 05 in `1.5e-05 s`. Only a pattern that spells out the rest of a number means a part of it."""
    start, end = match.span(1)

    def cut_short(numbers: re.Pattern[str]) -> str | None:
        for number in numbers.finditer(match.string, max(0, start - _NEAR), end + _NEAR):
            overlaps = number.start() < end and start < number.end()
            if overlaps and (number.start() < match.start() or number.end() > match.end()):
                return number[0]
        return None

    if compound := cut_short(_COMPOUND):
        raise PointFailure("wrong_result", f"the pattern for {name} takes only {match[1]!r} of {compound!r}")
    return (cut_short(_NUMBER) or "").lower().replace("d", "e") or match[1]


def metrics_in_file(directory: Path, file: str, params: Container[str]) -> Sample:
    try:
        document = parse_json((directory / file).read_bytes(), file)
    except (OSError, CkError) as error:
        raise PointFailure(
            "wrong_result", f"it left no readable {file}: {getattr(error, 'strerror', error)}"
        ) from error
    if not isinstance(document, dict):
        raise PointFailure("wrong_result", f'{file} must hold names and numbers, such as {{"time_ms": 1.5}}')
    reported = {}
    for name, value in document.items():
        if name not in params and name not in _NOT_METRICS:  # a report often repeats its arguments
            with suppress(TypeError, ValueError, OverflowError):
                reported[name] = float(value)
    for name in sorted((document.keys() - reported.keys()) & {"time_ms", *_MS_IN_UNIT}):
        if name not in params:
            raise PointFailure("wrong_result", f"{name} in {file} is {str(document[name])[:40]!r}, not a number")
    return reported


def for_one_pass(sample: Sample, timers: Sample, passes: int) -> Sample:
    """`timers` are those of a timer file, in which names that start with `execution_time` are seconds."""
    own = {name: value / passes if name.startswith(_OWN_TIME) else value for name, value in timers.items()}
    time_ms = own.pop(_OWN_TIME) * 1e3 if _OWN_TIME in own else sample["time_ms"] / passes
    return with_reported(sample, own | {"time_ms": time_ms, "wall_ms": sample.get("wall_ms", sample["time_ms"])})
