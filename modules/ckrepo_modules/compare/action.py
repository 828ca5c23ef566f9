"""The `compare` action: judges the two sides, and hands over the verdicts in the form asked for."""

from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, cast

from ckrepo import CkError, Target
from ckrepo.gc_pause import paused_gc
from ckrepo.terminal import count_of
from ckrepo.values import Fraction
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.compare.recorded_pairs import paired_rows, recorded_sides
from ckrepo_modules.compare.sides import Baseline, Sides, choose_sides
from ckrepo_modules.experiment.host_baselines import narrow_with_hosts
from ckrepo_modules.experiment.revisions import revision_notes
from ckrepo_modules.experiment.selection import Selection, require_points, select_entries
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.repo.sources import is_kept
from ckrepo_modules.verdict.files import check_file, write_comparison
from ckrepo_modules.verdict.judge import DEFAULT_THRESHOLD, Comparison, compare_pairs, headline, raise_on_bad_news
from ckrepo_modules.verdict.output import markdown_comparison, show_comparison


@paused_gc()
def compare(
    target: Target,
    *,
    selection: Selection,
    ranking: ObjectiveFlags,
    baseline: str | None = None,
    baseline_variant: str | None = None,
    baseline_device: str | None = None,
    threshold: Fraction = DEFAULT_THRESHOLD,
    ignore: list[str] | None = None,
    metric: str | None = None,
    strict: bool = False,
    settle: bool = False,
    format_: Literal["text", "markdown"] = "text",
    file: Path | None = None,
) -> dict[str, Any]:
    """Say for each case whether it is faster than a baseline, slower, the same, or too noisy to tell.

    The exit status is 3 if a case is slower, and 4 if one is wrong, or worked in the baseline and now fails or is gone.

    Args:
        baseline: The experiment to compare with.
        baseline_variant: Compare the other variants with this one. With no baseline at all, it is the program's own.
        baseline_device: Compare the other devices with this one.
        threshold: The smallest change that counts.
        ignore: Match cases without these columns, such as a parameter that only one side has.
        metric: Another name for --objective. A ratio over 1 is always worse, so it is old / new where more is better.
        strict: Exit with 3 for an inconclusive case too.
        settle: Measure both sides of each inconclusive case side by side. This executes their kept sources.
        format: markdown suits a pull request.
        file: Also write the table (.md, .txt) or a plot of the ratios (.png, .svg, .pdf).
    """
    check_file(file)
    table = require_points(Table.load(select_entries(target, selection.tags)))
    against = Baseline(baseline, baseline_variant, baseline_device)
    if paired := not any(against) and paired_rows(table):
        sides = recorded_sides(require_points(narrow_with_hosts(paired, selection)), ranking, metric)
    else:
        sides = choose_sides(table, against, selection, ranking, metric, ignore or [])
    comparison = _judge(sides, threshold, strict, settle)
    is_empty = all(None in (row["new"], row["old"]) for row in comparison["rows"])
    if is_empty and not comparison["exit_code"] and not paired:  # as in `run --against`, a mended base passes
        row = comparison["rows"][0]
        raise CkError(f"no case has a result on both sides; the first is {row['case']}: {row['reason']}")
    comparison["notes"][:0], comparison["sides"] = sides.notes, list(sides.names)
    result = {**comparison, "format": format_}
    if file:
        revisions = revision_notes(sides.history) if sides.history else []
        result |= write_comparison(comparison, file, sides.title, [*revisions, *sides.notes])
    raise_on_bad_news(comparison, result)
    return result


def _judge(sides: Sides, threshold: float, strict: bool, settle: bool) -> Comparison:
    """Settling runs code, so unless it is asked for, it is only offered."""
    pairs, objective, entries = sides.pairs, sides.objective, sides.entries
    judge = partial(compare_pairs, threshold=threshold, strict=strict, objective=objective)
    comparison = judge(pairs)
    doubtful = [index for index, row in enumerate(comparison["rows"]) if headline(row) == "inconclusive"]
    if doubtful and settle:
        if objective.expression != "time_ms":
            raise CkError(f"--settle compares time_ms, not {objective.expression}; give --objective=time_ms")
        from ckrepo_modules.compare.settle import settle_cases  # the engine is slow to import

        pairs, notes = settle_cases(pairs, doubtful, entries, threshold)
        comparison = judge(pairs)
        comparison["notes"] += notes
    elif doubtful and objective.expression == "time_ms":
        kept = cache(lambda id_: is_kept(id_, entries))
        cases = (filter(None, pairs[index][1:]) for index in doubtful)
        if count := sum(all(kept(one["provenance"].get("sources", "")) for one in two) for two in cases):
            offer = (
                f"--settle measures {count_of(count, 'inconclusive case')} again side by side; it runs their sources"
            )
            comparison["notes"].append(offer)
    return comparison


def show_compare(result: dict[str, Any]) -> str:
    return (markdown_comparison if result["format"] == "markdown" else show_comparison)(cast(Comparison, result))
