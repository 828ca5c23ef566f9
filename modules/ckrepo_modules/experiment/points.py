"""An experiment's whole points."""

from ckrepo import Entry
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.point_files import find_point_files, read_point_files
from ckrepo_modules.experiment.storage.contents import living_points, read_segments, report_damage


def read_points(entry: Entry) -> list[Point]:
    """Every point, other tools' first and then ours, oldest first. Points of one run share their `provenance` dict."""
    theirs, damage = read_point_files(find_point_files(entry))
    report_damage(entry, damage)
    return [*theirs, *living_points(read_segments(entry))]
