"""Text for a terminal: messages and tables."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

# Text from a shared entry must not move the cursor or change the terminal's state.
_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0))}
_CONTROLS_BUT_LAYOUT = {code: text for code, text in _CONTROLS.items() if chr(code) not in "\n\t"}


def say(message: str) -> None:
    """Tell the user something. It goes to stderr, since stdout is for the result."""
    with suppress(OSError):  # a terminal that has gone must not cost a sweep
        print(printable(message), file=sys.stderr, flush=True)


def is_watched() -> bool:
    """Whether stderr is a terminal or a notebook, where a progress bar belongs."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def printable(text: str) -> str:
    return text.translate(_CONTROLS_BUT_LAYOUT)


def format_value(value: Any) -> str:
    """One cell: floats get four significant digits, and None is blank."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    return "" if value is None else str(value).translate(_CONTROLS)


def format_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Aligned columns; those that hold numbers are set to the right."""
    columns = []
    for heading, *values in zip(headings, *rows, strict=True):
        cells = [format_value(value) for value in (heading, *values)]
        width = max(map(len, cells))
        numeric = any(isinstance(value, int | float) for value in values)
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def first_few(items: Sequence[str], most: int) -> list[str]:
    """At most `most` items, the last of which counts those that are left out."""
    return list(items) if len(items) <= most else [*items[: most - 1], f"and {len(items) - most + 1:,} more"]


def count_of(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
