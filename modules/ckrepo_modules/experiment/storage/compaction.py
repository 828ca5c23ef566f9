"""Replaces many segments by one. The new file is sealed before any old one goes, so a crash only leaves repeats."""

from pathlib import Path

from ckrepo import Entry
from ckrepo.locks import locked
from ckrepo_modules.experiment.storage.contents import latest_turns, living_order, read_sealed
from ckrepo_modules.experiment.storage.layout import clear_leftovers
from ckrepo_modules.experiment.storage.segments import SMALL_BYTES, Segment, points_with_lines, rewrite_segments
from ckrepo_modules.experiment.storage.spool import recover_spools


def compact_segments(entry: Entry) -> None:
    """Damaged segments stay as they are, for `check` to explain."""
    recover_spools(entry)
    clear_leftovers(entry)
    sound = {path: segment for path, segment in read_sealed(entry).items() if not segment.damage}
    turns = latest_turns(sound.values())
    sources = {path: segment for path, segment in sound.items() if _gains_from_merging(segment, turns)}
    pairs = [pair for segment in sources.values() for pair in points_with_lines(segment)]
    order = living_order([point["point"] for point, _ in pairs], [point["timestamp"] for point, _ in pairs], turns)
    if len(sources) < 2 and len(order) == len(pairs):
        return
    merged = rewrite_segments(entry, list(sources.values()), [pairs[position] for position in order], reindent=True)
    with locked(entry.path, alone=True):
        for path in map(Path, sources):
            if path != merged:
                path.unlink(missing_ok=True)


def _gains_from_merging(segment: Segment, turns: dict[str, int]) -> bool:
    deleted = sum(turns.get(point["point"], 0) % 2 for point in segment.points)
    return sum(map(len, segment.lines)) <= SMALL_BYTES or 2 * deleted > len(segment.points)
