"""Adds or deletes many points in one step, as one segment."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

from ckrepo import Entry, timer
from ckrepo.gc_pause import paused_gc
from ckrepo_modules.common.point import NO_PROVENANCE, Point, Provenance
from ckrepo_modules.experiment.order import timestamp_now
from ckrepo_modules.experiment.storage.contents import deleted_in, latest_turns, read_segments
from ckrepo_modules.experiment.storage.records import PointEncoder, digest, encode
from ckrepo_modules.experiment.storage.segments import make_header, write_segment


class EncodedPoints:
    """Points on their way into one segment. As lines they take a fraction of the memory that they do as dicts."""

    def __init__(self, points: Iterable[tuple[str, Point]] = ()) -> None:
        self.lines: dict[str, bytes] = {}  # by id
        self._refs: list[str] = []  # for each of them
        self._provenance_lines: dict[str, list[bytes]] = {}
        self._known: dict[int, tuple[str, Provenance]] = {}  # it holds the provenance, so that no id is reused
        self._encoder, self._timestamp = PointEncoder(), timestamp_now()
        self.add(points)

    def add(self, points: Iterable[tuple[str, Point]]) -> None:
        """Of several with one id, the first counts."""
        for point_id, point in points:
            if point_id not in self.lines:
                provenance = point.get("provenance", NO_PROVENANCE)
                ref, _ = self._known.get(id(provenance)) or self._learn(provenance)
                self.lines[point_id] = self._encoder.point_line(point, point_id, self._timestamp, ref)
                self._refs.append(ref)

    def _learn(self, provenance: Provenance) -> tuple[str, Provenance]:
        ref, lines = self._encoder.provenance_lines(provenance)
        self._provenance_lines.setdefault(ref, lines)
        return self._known.setdefault(id(provenance), (ref, provenance))

    def seal(self, entry: Entry, marks: Sequence[bytes] = (), *, without: Container[str] = ()) -> int:
        """Write them as one segment, and return how many that were."""
        wanted = [point_id not in without for point_id in self.lines]
        shared = (line for ref in dict.fromkeys(compress(self._refs, wanted)) for line in self._provenance_lines[ref])
        if lines := [*marks, *shared, *compress(self.lines.values(), wanted)]:
            header = make_header(
                self._encoder.programs, [known for _, known in self._known.values()], marks=bool(marks)
            )
            write_segment(entry, header, lines)
        return sum(wanted)


def add_points(entry: Entry, points: Iterable[Point]) -> int:
    """Store all the points or none, and return how many were new. One that was deleted is restored.

    A point without an id gets one from its content, its device and its place among `points`.
    """
    with timer("record"), paused_gc():
        named = ((point.get("point") or _content_id(point, place), point) for place, point in enumerate(points))
        return add_encoded(entry, EncodedPoints(named))


class StoredIds(NamedTuple):
    ids: set[str]  # of the living points
    turns: dict[str, int]


def read_stored_ids(entry: Entry) -> StoredIds:
    with timer("record"), paused_gc():
        segments = read_segments(entry, ids_only=True)
        turns = latest_turns(segments)
        ids = {point["point"] for segment in segments for point in segment.points}
        return StoredIds(ids - deleted_in(turns), turns)


def add_encoded(
    entry: Entry, points: EncodedPoints, *, replacing: Iterable[str] = (), known: StoredIds | None = None
) -> int:
    """As `add_points`. The points in `replacing` are deleted in the same step."""
    entry.check_writable()
    stored, turns = known or read_stored_ids(entry)
    with timer("record"), paused_gc():
        restored = {point_id: turn for point_id, turn in turns.items() if turn % 2 and point_id in points.lines}
        replaced = {point_id: turns.get(point_id, 0) for point_id in replacing if point_id in stored}
        return points.seal(entry, _mark_lines(restored | replaced), without=stored)


def _content_id(point: Point, place: int) -> str:
    content = {**point, "timestamp": "", "provenance": point.get("provenance", NO_PROVENANCE).get("device", "")}
    return digest(b"%d %s" % (place, encode(content)))


def write_lone_point(entry: Entry, point: Point, *, replacing: Point | None = None) -> None:
    """Seal a point that has its id as a segment of its own. Only to replace one does it read the experiment."""
    encoded = EncodedPoints([(point["point"], point)])
    if replacing:
        add_encoded(entry, encoded, replacing=[replacing["point"]])
    else:
        encoded.seal(entry)


def mark_deleted(entry: Entry, ids: Iterable[str]) -> None:
    """Delete living points by a record, so that a merge with an older copy does not bring them back."""
    add_encoded(entry, EncodedPoints(), replacing=ids)


def _mark_lines(last_turns: dict[str, int]) -> list[bytes]:
    """Marks that take each point to its next turn."""
    by_turn = defaultdict(list)
    for point_id, turn in last_turns.items():
        by_turn[turn + 1].append(point_id)
    return [
        encode({"mark": "deleted" if turn % 2 else "restored", "turn": turn, "points": ids})
        for turn, ids in by_turn.items()
    ]
