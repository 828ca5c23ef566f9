"""From pairs of points to verdicts and an exit code. It reads and writes nothing."""

import math
from collections import Counter
from collections.abc import Iterable
from statistics import geometric_mean
from typing import Any, Literal, NamedTuple, TypedDict

from ckrepo.errors import VerdictError
from ckrepo.terminal import count_of
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import Point, describe_point, device_of_run, is_failure, run_device
from ckrepo_modules.verdict.evidence import Evidence, weigh
from ckrepo_modules.verdict.significance import ALPHA, holm

DEFAULT_THRESHOLD = 0.05
SLOWER_CODE, BROKEN_CODE = 3, 4
_TIME = Objective()
_LEAST_WITHOUT_RATIO = 0.15
_BEYOND_DISTURBANCE = 5  # a change of this factor counts even if one sample escaped it

Finding = Literal["faster", "slower", "same", "inconclusive"]
# "failed" and "missing" fail the gate. "unmatched" is the rest of the cases that lack a result on a side.
Outcome = Literal["compared", "failed", "missing", "unmatched"]


class CasePair(NamedTuple):
    label: str
    new: Point | None
    old: Point | None


class Row(TypedDict):
    case: str
    variant: str
    params: dict[str, Any]
    outcome: Outcome
    verdict: Finding
    ratio: float | None  # over 1 is worse
    interval: list[float] | None
    p: float | None  # after Holm's correction
    method: str
    reason: str
    new: float | None  # the metric's medians
    old: float | None


class Comparison(TypedDict):
    rows: list[Row]
    metric: str  # the objective's expression
    maximize: bool
    sides: list[str]  # what to call the new side and the old
    threshold: float
    geometric_mean: float | None
    counts: dict[str, int]  # of verdicts, and of the outcomes other than "compared"
    notes: list[str]
    exit_code: int


def compare_pairs(
    pairs: Iterable[tuple[str, Point | None, Point | None]],
    *,
    threshold: float = DEFAULT_THRESHOLD,
    interleaved: bool | None = None,
    strict: bool = False,
    objective: Objective = _TIME,
) -> Comparison:
    """Judge each (label, new, old).

    `interleaved` says that the i-th samples which a process took of both sides come from one round.
    With None, that holds for the pairs that one `run` measured.
    """
    cases, metric = [CasePair(*pair) for pair in pairs], objective.expression
    found = {
        index: weigh(new, old, objective, interleaved=ran_together(new, old) if interleaved is None else interleaved)
        for index, (_, new, old) in enumerate(cases)
        if new and old and new["status"] == old["status"] == "ok" and not _loss(new, old, metric)
    }
    tested = {index: evidence.p for index, evidence in found.items() if evidence.p is not None}
    for index, p in zip(tested, holm(list(tested.values())), strict=True):
        found[index] = found[index]._replace(p=p)
    rows = [_row(case, found.get(index), metric, threshold) for index, case in enumerate(cases)]
    counts = Counter(map(headline, rows))
    ratios = [row["ratio"] for row in rows if row["ratio"]]
    notes = []
    if any(row["method"] in ("samples", "paired samples", "intervals") for row in rows):
        notes.append("some results come from a single process, so their run-to-run noise is unknown")
    slower = counts["slower"] or (strict and counts["inconclusive"])
    return Comparison(
        rows=rows,
        metric=metric,
        maximize=objective.maximize,
        sides=["new", "old"],
        threshold=threshold,
        geometric_mean=geometric_mean(ratios) if ratios else None,
        counts=dict(counts),
        notes=notes,
        exit_code=BROKEN_CODE if counts["failed"] or counts["missing"] else SLOWER_CODE if slower else 0,
    )


def pair_label(*sides: Point | None, several_devices: bool) -> str:
    first, *others = filter(None, sides)
    rivals = "".join(f" vs {other['variant']}" for other in others if other["variant"] != first["variant"])
    return describe_point(first) + rivals + (f" on {run_device(first)['name']}" if several_devices else "")


def headline(row: Row) -> str:
    """The verdict, or why the case has none."""
    return row["verdict"] if row["outcome"] == "compared" else row["outcome"]


def ran_together(new: Point, old: Point) -> bool:
    first, second = new.get("provenance", {}), old.get("provenance", {})
    measured = first.get("origin") == "measured" and first.get("action") != "autotune" and bool(first.get("run_id"))
    one_device = device_of_run(first) == device_of_run(second)
    return measured and one_device and all(first.get(key) == second.get(key) for key in ("run_id", "host"))


def raise_on_bad_news(comparison: Comparison, result: dict[str, Any]) -> None:
    """Give the action's `result` the comparison's exit code, if that is not 0."""
    if not comparison["exit_code"]:
        return
    counts = comparison["counts"]
    bad = [word for word in ("failed", "missing", "slower") if counts.get(word)] or ["inconclusive"]
    message = ", ".join(f"{count_of(counts[word], 'case')} {word}" for word in bad)
    raise VerdictError(message, code=comparison["exit_code"], result=result)


def _row(case: CasePair, evidence: Evidence | None, metric: str, threshold: float) -> Row:
    outcome: Outcome = "compared"
    verdict: Finding = "inconclusive"
    if evidence is None:
        evidence, (outcome, reason) = Evidence(None), _without_result(case.new, case.old, metric)
    else:
        verdict, reason = _judge(evidence, threshold)
    either = case.new or case.old
    return Row(
        case=case.label,
        variant=either["variant"] if either else "",
        params=either["params"] if either else {},
        outcome=outcome,
        verdict=verdict,
        ratio=evidence.ratio,
        interval=list(evidence.interval) if evidence.interval else None,
        p=evidence.p,
        method=evidence.method,
        reason=reason,
        new=_result(case.new, metric),
        old=_result(case.old, metric),
    )


def _result(point: Point | None, metric: str) -> float | None:
    return point["metrics"].get(metric) if point and point["status"] == "ok" else None


def _has(point: Point, metric: str) -> bool:
    return math.isfinite(point["metrics"].get(metric, math.nan))


def _loss(new: Point, old: Point, metric: str) -> str:
    """What keeps two points that are ok from a verdict. An edit that disables the check must not pass for a gain."""
    if _has(old, metric) and not _has(new, metric):
        return f"only the baseline has a value of {metric}"
    is_edit = new["variant"] == old["variant"] and new.get("provenance", {}).get("origin") == "measured"
    if is_edit and old.get("verified") and not new.get("verified"):
        return f"only the baseline is verified: {new.get('message') or 'nothing checks the new result'}"
    return ""


def _judge(evidence: Evidence, threshold: float) -> tuple[Finding, str]:
    if abs(evidence.worse_by) > max(threshold, _LEAST_WITHOUT_RATIO) and (evidence.p or 0) < ALPHA:
        return "slower" if evidence.worse_by > 0 else "faster", evidence.lack
    if evidence.ratio is None or evidence.interval is None:
        return "inconclusive", evidence.lack
    (low, high), limit = evidence.interval, 1 + threshold
    if 1 / limit <= low and high <= limit:
        return "same", ""
    if 1 / limit <= evidence.ratio <= limit:
        if low <= 1 <= high:
            return "inconclusive", f"too noisy to rule out a change of {threshold * 100:g}%"
        return "inconclusive", f"the change is under {threshold * 100:g}%, but its interval reaches past that"
    if evidence.p is not None and evidence.p >= ALPHA:
        return "inconclusive", f"not significant (p = {evidence.p:.2g})"
    if low <= 1 <= high:
        return "inconclusive", "the intervals overlap" if evidence.p is None else "within the drift between runs"
    best, change = evidence.best_ratio, max(evidence.ratio, 1 / evidence.ratio)
    if change <= evidence.least_change:
        return "inconclusive", f"one run of each cannot tell a change under {evidence.least_change - 1:.0%} from drift"
    if best and change < _BEYOND_DISTURBANCE and (best if evidence.ratio > 1 else 1 / best) <= limit:
        return "inconclusive", "the best samples show no such change, so it may be drift between runs"
    return "slower" if evidence.ratio > 1 else "faster", ""


def _without_result(new: Point | None, old: Point | None, metric: str) -> tuple[Outcome, str]:
    worked = old is not None and old["status"] == "ok"
    if new is None:
        return "missing" if worked else "unmatched", "only the baseline has it"
    if new["status"] == "ok" and old and worked:
        return "missing", _loss(new, old, metric)
    if new["status"] == "ok":
        return "unmatched", f"{old['status']} in the baseline" if old else "not in the baseline"
    reason = ": ".join(filter(None, (new["status"], new.get("message"))))
    if worked or new["status"] == "wrong_result":
        return "failed" if is_failure(new["status"]) else "missing", reason
    return "unmatched", f"{reason} ({old['status'] if old else 'not'} in the baseline)"
