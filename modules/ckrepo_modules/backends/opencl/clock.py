"""Holds a driver's event times against the host's clock. Some drivers make them up, or count in another unit."""

import time
from collections.abc import Callable, Sequence
from typing import Any

Span = tuple[int, int]  # an event's start and end, in nanoseconds

PAUSE_SECONDS = 0.02  # long enough to show a clock that runs at the wrong rate
ATTEMPTS = 3  # a clock may wrap around, or be set, once

_RATE_ERROR = 0.05
_SLACK_NS = 500_000
_LONG_NS, _LONGEST_NS = 2_000_000, 100_000_000
_MOST_LAUNCHES = 32
_MOST_ITEMS = 1 << 28


def spans_of(events: Sequence[Any]) -> list[Span]:
    return [(event.profile.start, event.profile.end) for event in events]


class ClockCheck:
    """The host knows between which two moments each burst ran.

    That bounds a burst's length, and its distance from the one before. A busy host only loosens the bounds.
    """

    def __init__(self, now: Callable[[], int] = time.perf_counter_ns) -> None:
        self.now = now
        self._before: tuple[int, int, int, int] | None = None

    def agrees(self, started: int, spans: Sequence[Span]) -> bool:
        """Whether these are credible times of work that was queued after `started`, and has finished."""
        finished, first, last = self.now(), min(spans)[0], max(end for _, end in spans)
        before, self._before = self._before, (started, finished, first, last)
        if any(end < start for start, end in spans) or not _at_most(last - first, finished - started):
            return False
        if before is None:
            return True
        started_before, finished_before, first_before, last_before = before
        return (
            last > last_before
            and _at_most(started - finished_before, first - last_before)
            and _at_most(last - first_before, finished - started_before)
        )


def _at_most(shorter: int, longer: int) -> bool:
    return shorter <= longer * (1 + _RATE_ERROR) + _SLACK_NS


def events_tell_time(
    run: Callable[[int], Span], check: ClockCheck, pause: Callable[[float], None] = time.sleep
) -> bool:
    """`run(items)` launches a kernel whose work grows with `items`, and waits for it.

    The events must keep pace with the host, and one must span most of a long launch. Launches grow until one does,
    so that a busy machine delays the answer and does not change it.
    """
    items, misses, hits = 1, 0, 0
    for launch in range(_MOST_LAUNCHES):
        if misses or 0 < launch < ATTEMPTS:
            pause(PAUSE_SECONDS)
        started = check.now()
        start, end = run(items)
        elapsed = check.now() - started
        misses = 0 if check.agrees(started, [(start, end)]) else misses + 1
        if misses == ATTEMPTS:
            return False
        hits += elapsed > _LONG_NS and end - start > elapsed / 2
        if hits and not misses and launch >= ATTEMPTS - 1:
            return True
        items = min(_MOST_ITEMS, items * 4) if elapsed < _LONGEST_NS else items
    return False
