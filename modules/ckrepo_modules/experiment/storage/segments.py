"""Segments: files of records that are named after their content and never change."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from hashlib import shake_128
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ckrepo import Entry
from ckrepo.entries import directory_to_write
from ckrepo.files import read_bytes, write_atomically
from ckrepo.locks import locked
from ckrepo.terminal import count_of
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.experiment.storage import format_1
from ckrepo_modules.experiment.storage.layout import FORMAT, SEGMENTS, check_format
from ckrepo_modules.experiment.storage.records import MAX_LINE_BYTES, Choice, Mark, decode, digest, encode

# Larger segments gain nothing from merging, and git's similarity test takes any two of them for a rename.
SMALL_BYTES = 2 * 2**20
_GIT_PIECE_BYTES = 64
_COMMON_POINT_BYTES = 1024
_CHANCE_LIKENESS_BYTES = 2**20  # git compares short hashes of the pieces, so long texts also agree by chance
_POINT = re.compile(rb' *{"point"')
MARKS, CHOICES, FORMAT_1 = "marks", "choices", "format 1"  # the last: points that were measured before format 2


class Header(NamedTuple):
    """What a segment holds, so that a search need not read it."""

    programs: list[str]
    source_hashes: list[str]
    holds: list[str]  # of MARKS, CHOICES and FORMAT_1


@dataclass
class Segment:
    """The readable records of one file, and what is wrong with it, if anything."""

    lines: list[bytes]
    points: list[Point] = field(default_factory=list)
    line_numbers: list[int] = field(default_factory=list)  # where each point is in `lines`
    marks: list[Mark] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    provenances: dict[str, Provenance] = field(default_factory=dict)
    shared: list[tuple[Any, bytes]] = field(default_factory=list)  # all records but the points, with their lines
    damage: str = ""


def make_header(
    programs: Iterable[str] = (),
    provenances: Collection[Provenance] = (),
    *,
    marks: bool = False,
    choices: Collection[Choice] = (),
) -> Header:
    programs = {*programs, *(choice["program"] for choice in choices)}
    sources = {*(one.get("source_hash", "") for one in provenances), *(choice["source_hash"] for choice in choices)}
    holds = {MARKS: marks, CHOICES: choices, FORMAT_1: any(map(format_1.is_measured, provenances))}
    return Header(sorted(programs - {""}), sorted(sources - {""}), [name for name in holds if holds[name]])


def header_line(header: Header, **more: Any) -> bytes:
    return encode({"ck_lite_format": FORMAT, **header._asdict(), **more})


def write_segment(entry: Entry, header: Header, lines: list[bytes]) -> Path:
    size = sum(map(len, lines)) + len(lines)
    first = header_line(header, salt=_salt(header, lines) if size <= SMALL_BYTES else "")
    content = b"\n".join([first, *lines, b""])
    path = directory_to_write(entry, SEGMENTS) / f"{digest(content)}.jsonl"
    with locked(entry.path):
        write_atomically(path, content)
    return path


def _salt(header: Header, lines: list[bytes]) -> str:
    """Text that no other segment has, and as long as what two small ones can have in common.

    git takes a deleted file and a new one for a rename if half their bytes agree. After `compact` in two clones,
    that would be a conflict.
    """
    body = b"\n".join([*lines, b""])
    provenances = sum(len(line) for line in lines if line.lstrip().startswith(b'{"ref"'))
    one_point = max((len(line) for line in lines if _POINT.match(line)), default=0)  # large features, or a log
    common = len(header_line(header)) + provenances + min(len(body) - provenances, max(one_point, _COMMON_POINT_BYTES))
    by_chance = common**2 // _CHANCE_LIKENESS_BYTES
    return shake_128(body).hexdigest((common + by_chance) // 2)


def rewrite_segments(
    entry: Entry, sources: list[Segment], chosen: list[tuple[Point, bytes]] | None = None, *, reindent: bool = False
) -> Path:
    """Seal the sources' records as one segment, with all their points or the chosen ones.

    Lines are copied, so keys that a later release added are kept. `reindent` indents them further than any source
    does: git compares files in 64-byte pieces of lines, so it then sees no rename of a source that gets deleted.
    """
    if chosen is None:
        chosen = [pair for source in sources for pair in points_with_lines(source)]
    used = {id(point["provenance"]): point["provenance"] for point, _ in chosen}
    header = make_header(
        (point.get("program", "") for point, _ in chosen),
        used.values(),
        marks=any(source.marks for source in sources),
        choices=[choice for source in sources for choice in source.choices],
    )
    shared = [
        line
        for source in sources
        for record, line in source.shared
        if "provenance" not in record or id(record["provenance"]) in used
    ]
    indents = (len(line) - len(line.lstrip()) for source in sources for line in source.lines[1:2])
    indent = b" " * ((max(indents, default=0) + 1) % _GIT_PIECE_BYTES if reindent else 0)
    lines = dict.fromkeys(indent + line.lstrip() for line in (*shared, *(line for _, line in chosen)))
    return write_segment(entry, header, list(lines))


def points_with_lines(segment: Segment) -> list[tuple[Point, bytes]]:
    return [(point, segment.lines[number]) for point, number in zip(segment.points, segment.line_numbers, strict=True)]


def read_header(path: str) -> Header:
    with Path(path).open("rb") as stream:
        return _parse_header(stream.readline(MAX_LINE_BYTES), path)


def read_front(path: str) -> Segment:
    """The marks and choices of a sealed segment. They stand before its points, which may be many."""
    with Path(path).open("rb") as stream:
        segment = Segment([line.rstrip() for line in takewhile(lambda line: not _POINT.match(line), stream)])
    _decode_lines(segment, range(len(segment.lines)), path, ids_only=False)
    return segment


def _parse_header(line: bytes, path: str) -> Header:
    """Raises ValueError if it is damaged, and CkError if a newer release wrote it."""
    try:
        header = msgspec.json.decode(line)
        check_format(header, path)
        if header["ck_lite_format"] == 1:
            header["holds"] = [MARKS] * bool(header["has_marks"]) + [FORMAT_1] * bool(header["source_hashes"])
        return Header(*([*map(str, header[key])] for key in Header._fields))
    except (KeyError, TypeError, RecursionError, msgspec.DecodeError) as error:
        raise ValueError("it is not a header") from error


def read_segment(
    path: str,
    *,
    sealed: bool = True,
    only: Iterable[int] | None = None,
    ids_only: bool = False,
    content: bytes | None = None,
) -> Segment:
    """Read all that can be read. A spool is not `sealed`: it has no checksum, and its last line may be unfinished.

    With `only`, no other points than those on these lines are decoded. With `ids_only`, points keep just their ids.
    """
    content = read_bytes(path) if content is None else content
    if b"\r" in content:  # git may have turned the line ends into CRLF. JSON holds no raw CR, so nothing else changes
        content = content.replace(b"\r\n", b"\n")
    segment = Segment(content.split(b"\n"))
    if not sealed:
        segment.lines.pop()
    numbers: Iterable[int] = range(len(segment.lines))
    if only is not None:
        numbers = sorted({*only, *(number for number in numbers if not _POINT.match(segment.lines[number]))})
    unreadable = _decode_lines(segment, numbers, path, ids_only)
    if unreadable:
        number, cause = unreadable[0]
        segment.damage = f"{count_of(len(unreadable), 'line')} cannot be read (line {number + 1}: {cause[:100]})"
    elif sealed and only is None and not path.rpartition("/")[2].startswith(digest(content)):
        segment.damage = "it was cut short, edited or renamed: its content does not match the checksum in its name"
    return segment


def _decode_lines(segment: Segment, numbers: Iterable[int], path: str, ids_only: bool) -> list[tuple[int, str]]:
    unreadable = []
    for number in numbers:
        line = segment.lines[number]
        try:
            if number == 0:
                _parse_header(line, path)
            elif line:
                record: Any = decode(line)
                if "ref" in record and "point" in record:
                    record["provenance"] = segment.provenances.get(record.pop("ref"))
                    if record["provenance"] is None:
                        raise ValueError("the point's provenance is missing")
                    kept: Any = {"point": record["point"]} if ids_only else record
                    segment.points.append(kept)
                    segment.line_numbers.append(number)
                else:
                    _keep_shared(segment, record, line)
        except ValueError as error:
            unreadable.append((number, str(error)))
    return unreadable


def _keep_shared(segment: Segment, record: Any, line: bytes) -> None:
    segment.shared.append((record, line))
    if "mark" in record:
        segment.marks.append(record)
    elif "provenance" in record:
        segment.provenances[record["ref"]] = format_1.upgrade(record["provenance"])
    elif record["record"] == "choice":
        segment.choices.append(record)


def read_or_report(path: str, *, ids_only: bool = False) -> Segment:
    """As `read_segment`, but a file that cannot be opened counts as damage."""
    try:
        return read_segment(path, ids_only=ids_only)
    except FileNotFoundError:
        raise
    except OSError as error:
        return Segment([], damage=error.strerror or str(error))
