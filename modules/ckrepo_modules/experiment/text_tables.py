"""Rows as CSV, Markdown and LaTeX, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ckrepo.terminal import format_value

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"[": "{[}", "*": "{*}"}  # after the end of a row, they would be its options
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
)
_LIGATURE = re.compile(r"([-',])(?=\1)")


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
    lines = [map(escape_markdown, headings), ["---:" if right else "---" for right in _numeric_columns(headings, body)]]
    lines += [map(escape_markdown, row) for row in body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def escape_markdown(value: Any) -> str:
    return _MARKUP.sub(r"\\\g<0>", format_value(value))


def format_latex(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A `tabular` that needs no package, with numbers rounded as in the terminal and set to the right."""
    body = list(rows)
    sides = "".join("r" if right else "l" for right in _numeric_columns(headings, body))
    head, *lines = (" & ".join(map(_latex_cell, row)) + r" \\" for row in (headings, *body))
    return "\n".join(
        [rf"\begin{{tabular}}{{{sides}}}", r"\hline", head, r"\hline", *lines, r"\hline", r"\end{tabular}"]
    )


def _latex_cell(value: Any) -> str:
    text = format_value(value)
    if type(value) in (int, float) and _NUMBER.fullmatch(text):
        digits, _, exponent = text.partition("e")
        return rf"${digits}\times10^{{{int(exponent)}}}$" if exponent else text.replace("-", "$-$")
    return _LIGATURE.sub(r"\g<0>{}", text.translate(_LATEX))


def _numeric_columns(headings: Sequence[str], body: list[Sequence[Any]]) -> list[bool]:
    return [any(isinstance(row[index], int | float) for row in body) for index in range(len(headings))]
