"""Reads the rows of one heavy-hitter table, as printed or as pasted into a mail."""

import re
from dataclasses import dataclass, field

from ckrepo import CkError
from ckrepo.timers import TimerRow

# A time has three decimals in every locale, so its digits alone give the milliseconds.
TIME = r"[0-9]{1,12}(?:[.,'’\u202f\u00a0][0-9]{3}){0,4}[.,][0-9]{3}"
_ROW = re.compile(
    rf"\s*+(?:-- )?(?P<rank>[0-9]{{1,9}})\)?\s++(?P<name>\S.*?)(?<!\s)\s++(?P<time>{TIME})(?:\s++sec)?"
    r"\s++(?P<count>[0-9]{1,18})(?:\s++(?P<misc>.*))?"
)
_HEADING = re.compile(r"\s*+#\s++Instruction\s++Time", re.IGNORECASE)
_TIMER = re.compile(rf"(?<![^,])([^\[\],]+)\[({TIME})s,([0-9]{{1,18}})\]")
_MAX_LINE = 10_000


@dataclass
class _Row:
    first_line: re.Match[str]
    more_lines: list[str] = field(default_factory=list)


def to_milliseconds(time: str) -> float:
    return float(re.sub("[^0-9]", "", time))


def read_table(lines: list[str]) -> tuple[list[TimerRow], list[str]]:
    """The rows at the start of `lines`, and what could not be made out."""
    rows, doubts = _group_lines(lines)
    # Pasting can take the indentation away. Then the columns no longer say what a wrapped piece belongs to.
    aligned = len({row.first_line.end("time") for row in rows}) == 1
    timer_rows = []
    for row in rows:
        name, misc = _join_by_column(row) if aligned else _join_by_content(row)
        misc = "".join(misc.split())
        timers = {timer: (to_milliseconds(time) / 1e3, int(count)) for timer, time, count in _TIMER.findall(misc)}
        if _TIMER.sub("", misc).strip(",") or ("[" in name and not name.endswith("]")):
            doubts.append(f"row {row.first_line['rank']} is broken across lines; its name or timers may be incomplete")
        seconds, count = to_milliseconds(row.first_line["time"]) / 1e3, int(row.first_line["count"])
        timer_rows.append(TimerRow(name=name, seconds=seconds, count=count, misc=timers))
    return timer_rows, doubts


def _group_lines(lines: list[str]) -> tuple[list[_Row], list[str]]:
    rows: list[_Row] = []
    pending: list[str] = []  # lines since the last row; if another row follows, they belong to the table
    for line in lines:
        line = line[:_MAX_LINE].rstrip()
        match = _ROW.fullmatch(line)
        if match and int(match["rank"]) == len(rows) + 1:
            if rows:
                rows[-1].more_lines = [piece for piece in pending if piece]
            rows.append(_Row(match))
            pending = []
        elif match and int(match["rank"]) > len(rows) + 1 and all(pending[-1:]):
            raise CkError(f"row {len(rows) + 1} of a heavy-hitter table is missing or damaged, before {line[:60]!r}")
        elif match or line.strip() == "-" or _ends_table(line, pending):
            break
        elif rows or (line and not _HEADING.match(line)):
            pending.append(line)
    cut_short = re.compile(rf"\s{{0,3}}(-- )?{len(rows) + 1}\)?\s+\S")
    doubts = [f"row {len(rows) + 1} cannot be read and is left out"] if any(map(cut_short.match, pending[:1])) else []
    if rows:
        rows[-1].more_lines = _last_pieces(rows[-1].first_line, pending)
    return rows, doubts


def _ends_table(line: str, pending: list[str]) -> bool:
    return len(pending) > 200 or line.endswith("Statistics:") or line.startswith("Total ")


def _last_pieces(first_line: re.Match[str], lines: list[str]) -> list[str]:
    """After the last row comes the rest of the log, so a piece must be indented, or close an open bracket."""
    pieces: list[str] = []
    text = first_line[0]
    for line in lines:
        indent = len(line) - len(line.lstrip(" "))
        beside_rank = (
            indent >= first_line.start("name") and not line[first_line.start("time") : first_line.end("count")].strip()
        )
        if not line or not (beside_rank or text.count("[") > text.count("]") or text.endswith(",")):
            break
        pieces.append(line)
        text += line
    return pieces


def _join_by_column(row: _Row) -> tuple[str, str]:
    """A name is cut at the column's width, so a shorter piece before another one has lost a trailing space."""
    first = row.first_line
    start, end = first.start("name"), first.end("count")
    if any(line[:start].strip() or line[first.start("time") : end].strip() for line in row.more_lines):
        return _join_by_content(row)
    pieces = [first["name"], *(piece for line in row.more_lines if (piece := line[start:end].rstrip()))]
    width = max(map(len, pieces))
    if len(pieces) > 1 and pieces[1].startswith("[") and len(pieces[0]) == width:
        width += 1  # the lost space is the one before the source position
    name = "".join(piece.ljust(width) for piece in pieces).rstrip()
    return name, "".join([first["misc"] or "", *(line[end:] for line in row.more_lines)])


def _join_by_content(row: _Row) -> tuple[str, str]:
    """With no columns to go by, further lines count only where the first leaves one thing to continue."""
    name, misc = row.first_line["name"], row.first_line["misc"] or ""
    more = "".join(line.strip() for line in row.more_lines)
    name_is_open = "[" in name and not name.endswith("]")
    if name_is_open and not misc and more.endswith("]") and "[" not in more:
        return name + more, ""
    return name, misc if name_is_open else misc + more
