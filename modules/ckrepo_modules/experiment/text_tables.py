"""Rows as CSV and as Markdown, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ckrepo.terminal import format_value

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])")


def format_csv(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Numbers keep every digit. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    cells = _TextCells()
    writer.writerow([cells[heading] for heading in headings])
    writer.writerows([cells[value] if isinstance(value, str) else value for value in row] for row in rows)
    return output.getvalue()


class _TextCells(dict[str, str]):
    def __missing__(self, text: str) -> str:
        cell = f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
        self[text] = cell = cell.replace("\r\n", "\n").replace("\r", "\n")  # csv would leave a lone CR unquoted
        return cell


def format_markdown(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table in GitHub's Markdown, with numbers rounded as in the terminal and set to the right."""
    body = list(rows)
    numeric = [any(isinstance(row[index], int | float) for row in body) for index in range(len(headings))]
    lines = [map(escape_markdown, headings), ["---:" if right else "---" for right in numeric]]
    lines += [map(escape_markdown, row) for row in body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def escape_markdown(value: Any) -> str:
    return _MARKUP.sub(r"\\\g<0>", format_value(value))
