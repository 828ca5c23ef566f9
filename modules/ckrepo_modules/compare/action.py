"""The `compare` action: chooses the two sides, and hands over the verdicts in the form asked for."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, cast

from ckrepo import CkError, Entry, Target
from ckrepo.errors import NotFoundError
from ckrepo.gc_pause import paused_gc
from ckrepo.terminal import count_of
from ckrepo.values import Fraction
from ckrepo_modules.common.metrics import Objective, ObjectiveFlags
from ckrepo_modules.compare.case_pairs import match_cases
from ckrepo_modules.compare.recorded_pairs import paired_rows, recorded_pairs
from ckrepo_modules.compare.sides import baseline_target, choose_devices, other_entries, own_baseline
from ckrepo_modules.experiment.host_baselines import narrow_with_hosts, without_hosts
from ckrepo_modules.experiment.ranking import choose_objective
from ckrepo_modules.experiment.revisions import revision_notes
from ckrepo_modules.experiment.selection import Filters, Selection, newest_runs, require_points, select_entries
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.repo.sources import is_kept
from ckrepo_modules.verdict.files import check_file, write_comparison
from ckrepo_modules.verdict.judge import (
    DEFAULT_THRESHOLD,
    CasePair,
    Comparison,
    compare_pairs,
    headline,
    raise_on_bad_news,
)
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
    ours = select_entries(target, selection.tags)
    new = old = require_points(Table.load(ours))
    if not (baseline or baseline_variant or baseline_device) and (paired := paired_rows(new)):
        paired = require_points(narrow_with_hosts(paired, selection))
        wanted = choose_objective(paired, ranking, metric)
        comparison = _judge(recorded_pairs(paired, wanted.expression), wanted, threshold, strict, settle, ours)
        title = f"{', '.join(entry.name for entry in ours)}, side by side"
        result = {**comparison, "format": format_} | (write_comparison(comparison, file, title, []) if file else {})
        raise_on_bad_news(comparison, result)
        return result
    if baseline:
        try:
            theirs = select_entries(baseline_target(baseline))
        except NotFoundError:
            if baseline_variant or baseline not in new.column("variant"):
                raise
            baseline_variant = baseline
        else:  # a wildcard or a tag can name the other side too, and a point would then vouch for itself
            theirs = other_entries(theirs, ours)
            old = require_points(Table.load(theirs))
            new = (
                new if other_entries(ours, theirs) == ours else require_points(Table.load(other_entries(ours, theirs)))
            )
    elif not baseline_variant and not baseline_device:
        baseline_variant = own_baseline(new)
    within_one = old is new
    old_selection = replace(selection, device=baseline_device or selection.device, status=None)
    wanted = choose_objective(narrow_with_hosts(old, Filters(device=old_selection.device)), ranking, metric)
    old_selection = replace(old_selection, variant=[baseline_variant]) if baseline_variant else old_selection
    old, new = require_points(narrow_with_hosts(old, old_selection)), require_points(narrow_with_hosts(new, selection))
    old = without_hosts(old) or old if baseline_device else old
    if within_one:
        taken = set(old.column("point"))
        if not (new := new.filter(point not in taken for point in new.column("point"))):
            raise CkError("every chosen point belongs to the baseline; choose others with --variant or --device")
    # A baseline is of an older source by its nature, and a case that it lost would pass unseen.
    history, new = new, newest_runs(new)
    old = newest_runs(old, of_any_source=not within_one, whose="the baseline: ")
    new, old, winners, notes = choose_devices(new, old, ignore or [], asked=bool(baseline_device), gate=not within_one)
    pairs, more = match_cases(new, old, wanted, ignore or [], across_variants=bool(baseline_variant), winners=winners)
    comparison = _judge(pairs, wanted, threshold, strict, settle, [*new.entries, *old.entries])
    if not comparison["exit_code"] and all(None in (row["new"], row["old"]) for row in comparison["rows"]):
        row = comparison["rows"][0]
        raise CkError(f"no case has a result on both sides; the first is {row['case']}: {row['reason']}")
    comparison["notes"][:0] = notes = [*notes, *more]
    if baseline_variant:
        comparison["sides"] = ["variant", baseline_variant]
    elif baseline_device and within_one:
        comparison["sides"] = [selection.device or "device", baseline_device]
    result = {**comparison, "format": format_}
    if file:
        against = " ".join(dict.fromkeys(filter(None, (baseline, baseline_variant, baseline_device))))
        title = f"{', '.join(entry.name for entry in new.entries)} against {against}"
        result |= write_comparison(comparison, file, title, [*revision_notes(history), *notes])
    raise_on_bad_news(comparison, result)
    return result


def _judge(
    pairs: list[CasePair], objective: Objective, threshold: float, strict: bool, settle: bool, entries: list[Entry]
) -> Comparison:
    """Settling runs code, so unless it is asked for, it is only offered."""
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
        sides = (filter(None, pairs[index][1:]) for index in doubtful)
        if count := sum(all(kept(one["provenance"].get("sources", "")) for one in two) for two in sides):
            offer = (
                f"--settle measures {count_of(count, 'inconclusive case')} again side by side; it runs their sources"
            )
            comparison["notes"].append(offer)
    return comparison


def show_compare(result: dict[str, Any]) -> str:
    return (markdown_comparison if result["format"] == "markdown" else show_comparison)(cast(Comparison, result))
