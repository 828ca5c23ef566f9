"""Where the time goes. A row holds its own time, without the rows inside it, so rows add up to the whole."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from itertools import islice
from pathlib import PurePath
from typing import TypedDict


class TimerRow(TypedDict):
    name: str
    seconds: float
    count: int
    misc: dict[str, tuple[float, int]]  # fine-grained timers: name -> (seconds, count)


class Timers:
    """The rows of one action, or of one request to a worker."""

    def __init__(self, *, fine_grained: bool = False) -> None:
        self.fine_grained = fine_grained
        self.running: list[_Span] = []
        self._rows: dict[str, TimerRow] = {}

    def row(self, name: str) -> TimerRow:
        return self._rows.setdefault(name, {"name": name, "seconds": 0.0, "count": 0, "misc": {}})

    def add(self, name: str, seconds: float, count: int = 1) -> None:
        """Charge time to a row, and take it off the row that is running."""
        row = self.row(name)
        row["seconds"] += seconds
        row["count"] += count
        if self.running:
            self.running[-1].inner_seconds += seconds

    def add_misc(self, row_name: str, name: str, seconds: float, count: int = 1) -> None:
        misc = self.row(row_name)["misc"]
        old_seconds, old_count = misc.get(name, (0.0, 0))
        misc[name] = (old_seconds + seconds, old_count + count)

    def merge(self, rows: Iterable[TimerRow]) -> None:
        for row in rows:
            self.add(row["name"], row["seconds"], row["count"])
            for name, (seconds, count) in row["misc"].items():
                self.add_misc(row["name"], name, seconds, count)

    def rows(self) -> list[TimerRow]:
        """Costliest first."""
        return sorted(self._rows.values(), key=lambda row: -row["seconds"])


class _Span:
    def __init__(self, timers: Timers, name: str, fine: bool) -> None:
        self.timers, self.name, self.fine = timers, name, fine
        self.inner_seconds = 0.0

    def __enter__(self) -> None:
        if not self.fine:
            self.timers.running.append(self)
        self.start = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        seconds = time.perf_counter() - self.start
        running = self.timers.running
        if self.fine:
            self.timers.add_misc(running[-1].name if running else "other", self.name, seconds)
            return
        running.pop()
        self.timers.add(self.name, max(0.0, seconds - self.inner_seconds))
        if running:
            running[-1].inner_seconds += min(seconds, self.inner_seconds)


_active: ContextVar[Timers | None] = ContextVar("timers", default=None)
_IDLE = nullcontext()


def timer(name: str, *, fine: bool = False) -> AbstractContextManager[None]:
    """Time a block as a row of the `--stats` table.

    With `fine` it is a Misc Timer of the enclosing row instead, and runs only under `--fine-grained`.
    """
    timers = _active.get()
    if timers is None or (fine and not timers.fine_grained):
        return _IDLE
    if timers.fine_grained and not fine:
        caller = sys._getframe(1)
        line, last_line, column, last_column = next(islice(caller.f_code.co_positions(), caller.f_lasti // 2, None))
        name = f"{name} [{PurePath(caller.f_code.co_filename).name} {line}:{column}-{last_line}:{last_column}]"
    return _Span(timers, name, fine)


def active_timers() -> Timers:
    """The timers that are collecting, or a set that nobody reads."""
    return _active.get() or Timers()


@contextmanager
def collect_timers(*, fine_grained: bool = False) -> Iterator[Timers]:
    timers = Timers(fine_grained=fine_grained)
    token = _active.set(timers)
    try:
        yield timers
    finally:
        _active.reset(token)
