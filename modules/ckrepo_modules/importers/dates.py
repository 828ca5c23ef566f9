"""Dates as people and tools write them. One that can be read in two ways is never guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from ckrepo import CkError

_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(at|of)\b")
_CLOCK = re.compile(
    r"t?(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\b\.?)?\s*(?:z\b|[a-z]{2,3}t\b|utc)?\s*([-+]\d\d:?(?:\d\d)?)?"
)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


@lru_cache(maxsize=64)
def to_timestamp(date: str) -> str | None:
    """None unless the date has just one reading. One with no zone counts as UTC."""
    readings = {_read(date, order) for order in _ORDERS} - {None}
    return readings.pop() if len(readings) == 1 else None


def read_dates(cells: Iterable[str], pattern: str | None) -> dict[str, str | None]:
    """The timestamp of each cell, or None. A column has one order, so 25/11/2026 settles what 03/11/2026 is."""
    cells = list(cells)
    if pattern:
        return {cell: _read_as(cell, pattern) for cell in cells}
    readings = [{cell: _read(cell, order) for cell in cells} for order in _ORDERS]
    readable = [cell for cell in cells if any(reading[cell] for reading in readings)]
    whole = [reading for reading in readings if all(map(reading.get, readable))]
    advice = "give its form, as in --dates=%d/%m/%Y or --dates=%m/%d/%Y"
    if not whole:
        raise CkError(
            f"its dates, such as {readable[0][:40]!r}, do not all have day and month in the same order; correct them"
        )
    for cell in readable:
        if any(reading[cell] != whole[0][cell] for reading in whole):
            raise CkError(f"the date {cell[:40]!r} can be read in two ways; {advice}")
    return whole[0]


def _read_as(cell: str, pattern: str) -> str:
    try:
        return _in_utc(datetime.strptime(cell, pattern))
    except (ValueError, OverflowError, re.error):
        raise CkError(f"the date {cell[:40]!r} does not fit --dates={pattern}") from None


def _in_utc(moment: datetime) -> str:
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")


@lru_cache(maxsize=64)
def _read_plain(text: str) -> str | None:
    """ISO 8601, Unix time in seconds or milliseconds, or a spreadsheet's count of days."""
    if re.fullmatch(r"[12]\d{9}(\d{3}|\.\d+)?", text):
        return _in_utc(datetime.fromtimestamp(float(text) / (1e3 if float(text) > 1e11 else 1), UTC))
    if re.fullmatch(r"[3-6]\d{4}(\.\d+)?", text):
        return _in_utc(_SPREADSHEET_EPOCH + timedelta(days=float(text)))
    with suppress(ValueError, OverflowError):
        return _in_utc(datetime.fromisoformat(text.removesuffix(" UTC")))
    return None


def _read(text: str, order: str) -> str | None:
    """`order` counts only where the text leaves it open."""
    if timestamp := _read_plain(text := text.strip()[:80]):
        return timestamp
    text = _WEEKDAY.sub(" ", text.casefold())
    clock = _CLOCK.search(text)
    parts = re.findall(r"[0-9]+|[^\W\d_]+", _CLOCK.sub(" ", text, count=1))
    if len(parts) != 3:
        return None
    if parts[0].isalpha() or len(parts[0]) == 4 or parts[1].isalpha():
        order = "mdy" if parts[0].isalpha() else "ymd" if len(parts[0]) == 4 else "dmy"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    named = [str(number) for number, name in enumerate(_MONTHS, 1) if len(month) > 2 and name.startswith(month)]
    hour, minute, second, half, zone = clock.groups("") if clock else ("0", "0", "", "", "")
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    with suppress(ValueError, OverflowError):
        if len(year) in (2, 4):
            date = f"{int(year) + 2000 * (len(year) == 2)}-{int([*named, month][0]):02}-{int(day):02}"
            return _in_utc(datetime.fromisoformat(f"{date}T{hours:02}:{int(minute):02}:{second or '00'}{zone}"))
    return None
