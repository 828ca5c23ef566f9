"""What an experiment's segments add up to, whatever order they came in and however often."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from ckrepo import CkError, Entry, timer
from ckrepo.gc_pause import paused_gc
from ckrepo.terminal import say
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.order import order_of
from ckrepo_modules.experiment.storage.layout import list_segments
from ckrepo_modules.experiment.storage.segments import Header, Segment, read_header, read_or_report
from ckrepo_modules.experiment.storage.spool import recover_spools

_ATTEMPTS = 20
_Result = TypeVar("_Result")


def despite_compaction(read: Callable[[], _Result]) -> _Result:
    """A segment that vanishes under a reader has been merged into a new one, so look again."""
    for _ in range(_ATTEMPTS):
        try:
            with paused_gc():
                return read()
        except FileNotFoundError as error:
            vanished = error
    raise CkError(f"{vanished.filename} vanished while it was being read; try again")


def read_segments(entry: Entry, *, ids_only: bool = False) -> list[Segment]:
    """Spools come before the listing, so that one that is sealed meanwhile is seen at least once."""
    with timer("read segments"):
        spooled = despite_compaction(lambda: recover_spools(entry))
        return [*read_sealed(entry, ids_only=ids_only).values(), *spooled]


def read_sealed(entry: Entry, *, ids_only: bool = False) -> dict[str, Segment]:
    """By path. The user is told of any damage."""
    sealed = despite_compaction(
        lambda: {file.path: read_or_report(file.path, ids_only=ids_only) for file in list_segments(entry.directory)}
    )
    report_damage(entry, {path: segment.damage for path, segment in sealed.items() if segment.damage})
    return sealed


def report_damage(entry: Entry, damage: dict[str, str]) -> None:
    for path, cause in list(damage.items())[:3]:
        say(f"warning: {path}: {cause}")
    if damage:
        say(f"warning: points of {entry} may be missing or wrong; see `ck-lite check {entry}`")


def latest_turns(segments: Iterable[Segment], turns: dict[str, int] | None = None) -> dict[str, int]:
    """Point -> the turn of its latest mark. An odd turn is a deletion. Given `turns` are updated in place."""
    turns = {} if turns is None else turns
    for segment in segments:
        for mark in segment.marks:
            for point in mark["points"]:
                turns[point] = max(mark["turn"], turns.get(point, 0))
    return turns


def deleted_in(turns: dict[str, int]) -> set[str]:
    return {point for point, turn in turns.items() if turn % 2}


def living_order(ids: list[str], timestamps: list[str], turns: dict[str, int]) -> list[int]:
    """Positions of the points that count, oldest first: none that is deleted, and the first of repeats."""
    order = sorted(range(len(ids)), key=timestamps.__getitem__)
    first = {ids[position]: position for position in reversed(order)}
    if len(first) == len(ids) and not turns:
        return order
    return [position for position in order if first[ids[position]] == position and not turns.get(ids[position], 0) % 2]


def living_points(segments: list[Segment]) -> list[Point]:
    points = [point for segment in segments for point in segment.points]
    ids, timestamps = [point["point"] for point in points], list(map(order_of, points))
    return [points[position] for position in living_order(ids, timestamps, latest_turns(segments))]


def read_headers(entry: Entry) -> dict[str, Header]:
    headers = {}
    for file in list_segments(entry.directory):
        with suppress(ValueError, PermissionError, CkError):
            headers[file.path] = read_header(file.path)
    return headers
