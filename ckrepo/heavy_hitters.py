"""The heavy-hitter table, in SystemML's layout."""

from collections.abc import Sequence
from itertools import zip_longest

from ckrepo.terminal import format_value
from ckrepo.timers import TimerRow

DEFAULT_ROWS = 10
_HEADINGS = ("#", "Instruction", "Time(s)", "Count", "Misc Timers")


def format_heavy_hitters(rows: Sequence[TimerRow], wrap: int) -> str:
    """Names and Misc Timers are cut every `wrap` characters, and go on in the lines below."""
    title = "Heavy hitter instructions:"
    if not rows:
        return f"{title}\n-"
    has_misc = any(row["misc"] for row in rows)
    lines = [_HEADINGS if has_misc else (*_HEADINGS[:-1], "")]
    for rank, row in enumerate(rows, 1):
        timers = sorted(row["misc"].items(), key=lambda item: item[1][0])
        misc = ", ".join(f"{name}[{seconds:.3f}s,{count}]" for name, (seconds, count) in timers)
        cells = [str(rank)], _cut(row["name"], wrap), [f"{row['seconds']:,.3f}"], [str(row["count"])], _cut(misc, wrap)
        lines += zip_longest(*cells, fillvalue="")
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = " {0:>%d}  {1:<%d}  {2:>%d}  {3:>%d}  {4}" % tuple(widths[:4])  # noqa: UP031
    return "\n".join([title, *(layout.format(*line).rstrip() for line in lines)])


def _cut(text: str, width: int) -> list[str]:
    text = format_value(text)
    return [text[start : start + width] for start in range(0, len(text), width)]
