"""An experiment's whole points."""

from collections import defaultdict
from contextlib import suppress

from ckrepo import CkError, Entry
from ckrepo.gc_pause import paused_gc
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.columns import ENTRY, FILE, LINE, Columns
from ckrepo_modules.experiment.point_files import find_point_files, read_point_files
from ckrepo_modules.experiment.repetitions import REPETITIONS, pool_points
from ckrepo_modules.experiment.storage.contents import living_points, read_segments, report_damage
from ckrepo_modules.experiment.storage.layout import SEGMENTS
from ckrepo_modules.experiment.storage.segments import read_segment


def read_points(entry: Entry) -> list[Point]:
    """Every point, other tools' first and then ours, oldest first. Points of one run share their `provenance` dict."""
    theirs, damage = read_point_files(find_point_files(entry))
    report_damage(entry, damage)
    return [*theirs, *living_points(read_segments(entry))]


def points_of(columns: Columns, rows: list[int]) -> list[Point]:
    """The points behind these rows of a table. A row that pools repetitions gives one point with all their samples."""
    if REPETITIONS not in columns:
        return _stored_points(columns, rows)
    pools = [columns[REPETITIONS][row] or (columns, [row]) for row in rows]
    wanted: dict[int, tuple[Columns, list[int]]] = {}
    for source, members in pools:
        wanted.setdefault(id(source), (source, []))[1].extend(members)
    read = {key: iter(_stored_points(*part)) for key, part in wanted.items()}
    groups = [[next(read[id(source)]) for _ in members] for source, members in pools]
    return [pool_points(group) if len(group) > 1 else group[0] for group in groups]


def _stored_points(columns: Columns, rows: list[int]) -> list[Point]:
    if not rows:
        return []
    entries, files, lines, ids = (columns[name] for name in (ENTRY, FILE, LINE, "point"))
    wanted = defaultdict(list)
    for row in rows:
        wanted[entries[row], files[row]].append(lines[row])
    found: dict[Entry, dict[str, Point]] = defaultdict(dict)
    with paused_gc():
        for (entry, file), numbers in wanted.items():
            found[entry].update({point["point"]: point for point in _points_at(entry, file, numbers)})
    try:
        return [found[entries[row]][ids[row]] for row in rows]
    except KeyError as error:
        raise CkError(f"point {error} was deleted while it was being read; try again") from error


def _points_at(entry: Entry, file: str, lines: list[int]) -> list[Point]:
    with suppress(FileNotFoundError):  # it has just been compacted
        if file:
            return read_segment(f"{entry.directory}/{SEGMENTS}/{file}", only=lines).points
    return read_points(entry)
