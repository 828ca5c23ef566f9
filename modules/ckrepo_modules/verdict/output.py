"""A comparison as text for a terminal, or as Markdown for a pull request."""

from typing import Any

from ckrepo.terminal import format_table, format_value
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.experiment.text_tables import escape_markdown, format_markdown
from ckrepo_modules.verdict.judge import Comparison, Row, headline

_COUNTED = ("failed", "missing", "slower", "faster", "same", "inconclusive", "unmatched")
_UNBOUNDED = 1e15  # only a sample of 0 takes a ratio this far


def show_comparison(comparison: Comparison) -> str:
    table = format_table(_headings(comparison), map(_cells, comparison["rows"]))
    return "\n".join([table, "", summarise(comparison), *(f"note: {note}" for note in comparison["notes"])])


def markdown_comparison(comparison: Comparison) -> str:
    """The summary leads, and bad news comes first, since a long table is rarely read to its end."""
    rows = sorted(comparison["rows"], key=lambda row: _COUNTED.index(headline(row)))
    notes = "\n".join(f"- {escape_markdown(note)}" for note in comparison["notes"])
    table = format_markdown(_headings(comparison), map(_cells, rows))
    return f"**{escape_markdown(summarise(comparison))}**\n\n{table}\n\n{notes}".rstrip()


def summarise(comparison: Comparison) -> str:
    counts, mean = comparison["counts"], comparison["geometric_mean"]
    tally = ", ".join(f"{counts[word]:,} {word}" for word in _COUNTED if counts.get(word))
    summary = f"{tally or 'no cases'} at a threshold of {comparison['threshold'] * 100:g}%"
    return f"{summary}; geometric mean of {ratio_name(comparison)} {format_value(mean)}" if mean else summary


def ratio_name(comparison: Comparison) -> str:
    (new, old), metric = comparison["sides"], comparison["metric"]
    if Objective(metric, comparison["maximize"]).is_speed:
        return f"{new} time / {old} time"
    return f"{old} {metric} / {new} {metric}" if comparison["maximize"] else f"{new} {metric} / {old} {metric}"


def _headings(comparison: Comparison) -> list[str]:
    metric, (new, old) = comparison["metric"], comparison["sides"]
    ratio = f"ratio {old}/{new}" if comparison["maximize"] else f"ratio {new}/{old}"
    return ["case", f"{old} {metric}", f"{new} {metric}", ratio, "95% interval", "verdict", "reason"]


def _cells(row: Row) -> list[Any]:
    return [row["case"], row["old"], row["new"], row["ratio"], interval_text(row), headline(row), row["reason"]]


def interval_text(row: Row) -> str:
    return "..".join(map(_ratio_text, row["interval"] or ()))


def _ratio_text(ratio: float) -> str:
    if not 1 / _UNBOUNDED < ratio < _UNBOUNDED:
        return "0" if ratio < 1 else "inf"
    return f"{ratio:.3f}" if 0.1 <= ratio < 100 else f"{ratio:.3g}"
