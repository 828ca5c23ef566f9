"""Segments: files of records that are named after their content and never change."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ckrepo import CkError, Entry
from ckrepo.files import write_atomically
from ckrepo.terminal import count_of
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.experiment.storage.layout import FORMAT, SEGMENTS, check_format
from ckrepo_modules.experiment.storage.records import MAX_LINE_BYTES, Mark, decode, digest, encode


class Header(NamedTuple):
    """What a segment holds, so that a search need not read it."""

    programs: list[str]
    source_hashes: list[str]
    has_marks: bool


@dataclass
class Segment:
    """The readable records of one file, and what is wrong with it, if anything."""

    lines: list[bytes]
    points: list[Point] = field(default_factory=list)
    line_numbers: list[int] = field(default_factory=list)  # where each point is in `lines`
    marks: list[Mark] = field(default_factory=list)
    provenances: dict[str, Provenance] = field(default_factory=dict)
    shared_lines: list[bytes] = field(default_factory=list)  # those of the provenances and marks
    damage: str = ""


def header_line(programs: Iterable[str] = (), source_hashes: Iterable[str] = (), has_marks: bool = False) -> bytes:
    header = Header(sorted(set(programs) - {""}), sorted(set(source_hashes) - {""}), has_marks)
    return encode({"ck_lite_format": FORMAT, **header._asdict()})


def write_segment(entry: Entry, header: bytes, lines: Iterable[bytes]) -> Path:
    content = b"\n".join([header, *lines, b""])
    path = entry.path / SEGMENTS / f"{digest(content)}.jsonl"
    write_atomically(path, content)
    return path


def rewrite_segments(entry: Entry, sources: list[Segment], chosen: list[tuple[Point, bytes]] | None = None) -> Path:
    """Seal the sources' records as one segment, with all their points or the chosen ones.

    Lines are copied, so keys that a later release added are kept.
    """
    if chosen is None:
        chosen = [pair for source in sources for pair in points_with_lines(source)]
    header = header_line(
        (point.get("program", "") for point, _ in chosen),
        (point["provenance"].get("source_hash", "") for point, _ in chosen),
        any(source.marks for source in sources),
    )
    shared = dict.fromkeys(line for source in sources for line in source.shared_lines)
    return write_segment(entry, header, [*shared, *(line for _, line in chosen)])


def points_with_lines(segment: Segment) -> list[tuple[Point, bytes]]:
    return [(point, segment.lines[number]) for point, number in zip(segment.points, segment.line_numbers, strict=True)]


def read_header(path: str) -> Header:
    with Path(path).open("rb") as stream:
        return _parse_header(stream.readline(MAX_LINE_BYTES), path)


def _parse_header(line: bytes, path: str) -> Header:
    """Raises ValueError if it is damaged, and CkError if a newer release wrote it."""
    try:
        header = json.loads(line)
        check_format(header, path)
        return Header([*map(str, header["programs"])], [*map(str, header["source_hashes"])], bool(header["has_marks"]))
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError("it is no header") from error


def read_segment(path: str, *, sealed: bool = True, only: Iterable[int] | None = None) -> Segment:
    """Read all that can be read. A spool is not `sealed`: it has no checksum, and its last line may be unfinished.

    With `only`, no other points than those on these lines are decoded.
    """
    # git may have turned the line ends into CRLF. JSON holds no raw CR, so nothing else changes.
    content = Path(path).read_bytes().replace(b"\r\n", b"\n")
    segment = Segment(content.split(b"\n"))
    if not sealed:
        segment.lines.pop()
    numbers: Iterable[int] = range(len(segment.lines))
    if only is not None:
        numbers = sorted({*only, *(number for number in numbers if not segment.lines[number].startswith(b'{"point"'))})
    unreadable = _decode_lines(segment, numbers, path)
    if unreadable:
        number, cause = unreadable[0]
        segment.damage = f"{count_of(len(unreadable), 'line')} cannot be read (line {number + 1}: {cause[:100]})"
    elif sealed and only is None and not os.path.basename(path).startswith(digest(content)):  # noqa: PTH119
        segment.damage = "it was cut short, edited or renamed: its checksum is not its name"
    return segment


def _decode_lines(segment: Segment, numbers: Iterable[int], path: str) -> list[tuple[int, str]]:
    unreadable = []
    for number in numbers:
        line = segment.lines[number]
        try:
            if number == 0:
                _parse_header(line, path)
            elif line:
                record: Any = decode(line)
                if "point" in record:
                    record["provenance"] = segment.provenances.get(record.pop("ref"))
                    if record["provenance"] is None:
                        raise ValueError("the point's provenance is missing")
                    segment.points.append(record)
                    segment.line_numbers.append(number)
                else:
                    _keep_shared(segment, record, line)
        except ValueError as error:
            unreadable.append((number, str(error)))
    return unreadable


def _keep_shared(segment: Segment, record: Any, line: bytes) -> None:
    segment.shared_lines.append(line)
    if "mark" in record:
        segment.marks.append(record)
    else:
        segment.provenances[record["ref"]] = record["provenance"]


def read_or_report(path: str) -> Segment:
    """As `read_segment`, but a file that cannot be opened, or that a newer release wrote, counts as damage."""
    try:
        return read_segment(path)
    except FileNotFoundError:
        raise
    except OSError as error:
        return Segment([], damage=error.strerror or str(error))
    except CkError as error:
        return Segment([], damage=str(error).removeprefix(f"{path}: "))
