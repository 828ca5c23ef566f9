"""What the page opens with: the configuration to take, how it compares, how sure that is, and how to use it."""

import re
import shlex
from itertools import groupby, islice
from typing import Any, NamedTuple

from ckrepo.terminal import count_of, format_value
from ckrepo_modules.common.limits import split_limit
from ckrepo_modules.common.metrics import Objective, describe_value, find_metric
from ckrepo_modules.common.point import UNNAMED_VARIANT, Point, tunables_of
from ckrepo_modules.common.statistics import NOISY, noise
from ckrepo_modules.compare.spread import points_with
from ckrepo_modules.experiment.host_baselines import beside_gpus
from ckrepo_modules.experiment.labels import row_labels
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.history.changes import SHORT
from ckrepo_modules.plot.standard_metrics import standard_metrics
from ckrepo_modules.report.commands import address_of, baseline_command, cid_of, python_call, run_command
from ckrepo_modules.report.contests import ROLES, Contest
from ckrepo_modules.verdict.judge import DEFAULT_THRESHOLD, compare_pairs

_MOST_FINDINGS = 40


class Rival(NamedTuple):
    role: str
    text: str  # what it is and its value, or why there is none
    ratio: str = ""  # how many times better the winner is
    gain: str = ""  # the same in words
    certainty: str = ""
    command: str = ""  # that would measure it


class Finding(NamedTuple):
    problem: str
    setting: str  # all that describes the problem, also what every problem shares
    configuration: str
    outcome: str
    value: str
    rates: str
    limit: str
    doubts: list[str]
    remark: str
    rivals: list[Rival]
    commands: dict[str, str]

    def has(self, role: str) -> bool:
        """Whether there is a ratio to this rival, or could be."""
        return any(rival.role == role and (rival.ratio or rival.command) for rival in self.rivals)


def describe_contests(contests: list[Contest], table: Table) -> list[Finding]:
    """The first few. `table` is the one that they were found in."""
    beside = beside_gpus(table)[0]
    names = [name for name in beside.problem_columns if name != "machine" or beside.free_of(["device"], [name])]
    varying = beside.varying(names)
    is_unnamed, findings = set(table.column("variant")) == {UNNAMED_VARIANT}, []
    for objective, group in groupby(contests[:_MOST_FINDINGS], key=lambda contest: contest.objective):
        own = list(group)
        entrants = own[0].table.take(row for contest in own for row in contest.rows)  # a file is then read once
        points = entrants.points()
        weighed = points if objective == Objective() else points_with(entrants, objective.expression)
        read = zip(points, weighed, strict=True)
        findings += [_finding(one, list(islice(read, len(one.rows))), names, varying, is_unnamed) for one in own]
    return findings


def _finding(
    contest: Contest, read: list[tuple[Point, Point]], setting: list[str], varying: list[str], is_unnamed: bool
) -> Finding:
    """`read` has the point of each of the contest's rows, as it is and with the objective as its metric."""
    table, objective = contest.table.take(contest.rows), contest.objective
    (points, weighed), values = zip(*read, strict=True), table.column(objective.expression)
    winner, experiment = points[0], table.column("experiment")[0]
    labels = row_labels(table, ["variant", *_tunables_named(contest.table)])
    if is_unnamed:
        labels = [label.partition(" ")[2] or label for label in labels]
    place = beside_gpus(table.take([0]))[0]
    (device_name,) = place.column("device")
    device = {"device": device_name} if device_name and "device" in varying else {}
    rivals, (ranked, limit) = [], split_limit(objective.expression)
    for role in ROLES:
        if role not in contest.rivals:
            rivals += _absent(role, winner, experiment, device)
        elif contest.rivals[role] == contest.winner:
            rivals.append(Rival(role, "the same configuration", "1×"))
        else:
            at = 1 + list(contest.rivals).index(role)
            if points[at]["status"] == "ok" and values[at] is None and limit:
                rivals.append(Rival(role, f"{labels[at]} does not have {limit}"))
                continue
            if points[at]["status"] != "ok" or values[at] is None:
                cause = ": ".join(filter(None, (points[at]["status"], points[at].get("message"))))
                rivals.append(Rival(role, f"{labels[at]} has no result ({cause})"))
                continue
            text = f"{labels[at]}, {describe_value(values[at], objective.expression)}{_remarks(points[at], objective)}"
            rivals.append(Rival(role, text, *_weigh(weighed[0], weighed[at], values[0], values[at], objective)))
    cells = {name: table.column(name)[0] for name in standard_metrics(table) if name != ranked}
    rates = [
        f"{format_value(value)} {find_metric(name).unit or name}" for name, value in cells.items() if value is not None
    ]
    where = " on ".join(filter(None, [*row_labels(place, [one for one in setting if one != "device"]), device_name]))
    if table.has("commit") and table.whole.varying(["commit"]) and (commit := table.column("commit")[0]):
        where = f"{where or 'the program'} at commit {str(commit)[:SHORT]}"
    return Finding(
        problem="".join(row_labels(place, varying)),
        setting=where,
        configuration=labels[0],
        outcome=contest.outcome,
        value=describe_value(values[0], objective.expression),
        rates=", ".join(rates),
        limit=limit,
        doubts=_doubts(winner, objective),
        remark=_of_luck(contest),
        rivals=rivals,
        commands=_commands(contest, winner, experiment, device),
    )


def _tunables_named(table: Table) -> list[str]:
    """Another tool's file lists its constants among the tunables. They were no part of the choice."""
    return table.tunables if "measured" in table.column("origin") else table.varying(table.tunables)


def _absent(role: str, winner: Point, experiment: str, device: dict[str, str]) -> list[Rival]:
    provenance = winner["provenance"]
    if role == "baseline" and (name := provenance.get("baseline")):
        return [
            Rival(
                role,
                f"{name} was not measured on this problem",
                command=baseline_command(winner, experiment, *_as_flags(device)),
            )
        ]
    if role == "baseline":
        return [Rival(role, "the program has none" if provenance.get("origin") == "measured" else "none is recorded")]
    if role == "default" and provenance.get("origin") == "measured" and tunables_of(winner):
        return [Rival(role, "it was not measured, or the record does not say which point it is")]
    return []


def _remarks(point: Point, objective: Objective) -> str:
    provenance = point["provenance"]
    remarks = ", ".join(filter(None, ["quick trial" * provenance.get("quick", False), _noise_of(point, objective)]))
    return " on the host" * ("beside" in provenance) + (remarks and f" ({remarks})")


def _noise_of(point: Point, objective: Objective) -> str:
    """As `run` marks it. It casts no doubt on a value that does not follow from the time."""
    if not re.search(r"\b(time_ms|gflops|gbps)\b", objective.expression):
        return ""
    reach = noise(point["samples"].get("time_ms", []), point.get("processes")) or 0
    return f"noisy ±{reach:.0%}" if reach > NOISY else ""


def _doubts(winner: Point, objective: Objective) -> list[str]:
    provenance, noisy = winner["provenance"], _noise_of(winner, objective)
    doubts = {
        "It is only a quick trial, which can be lucky.": provenance.get("quick"),
        f"Its time is {noisy}.": noisy,
        "Its result was not verified.": provenance.get("origin") == "measured" and not winner.get("verified"),
    }
    return [doubt for doubt, holds in doubts.items() if holds]


def _of_luck(contest: Contest) -> str:
    """The plots and the table show these values too, and a reader would take the best of them for the result."""
    if not contest.luckier:
        return ""
    best = describe_value(contest.luckier[0], contest.objective.expression)
    count = count_of(len(contest.luckier), "quick trial")
    return f"{count} looked better, with {best} at best. Those can be lucky, so the longer measurements decide."


def _weigh(winner: Point, rival: Point, ours: float, theirs: float, objective: Objective) -> tuple[str, str, str]:
    """The ratio is that of the two values that the page shows, and the verdict is `compare`'s."""
    if not (ours > 0 and theirs > 0):
        return "", "", "a ratio needs values above 0"
    ratio = ours / theirs if objective.maximize else theirs / ours
    together = True if _final_of(winner) and _final_of(winner) == _final_of(rival) else None
    (row,) = compare_pairs([("", winner, rival)], objective=objective, interleaved=together)["rows"]
    rule = f"the change is over {DEFAULT_THRESHOLD:.0%}, and its interval excludes 1×"
    certainty = {
        "faster": f"significant: {rule}",
        "slower": f"significantly worse: {rule}",
        "same": f"within {DEFAULT_THRESHOLD:.0%} of each other, so either will do",
        "inconclusive": f"not certain: {row['reason']}",
    }[row["verdict"]]
    if row["interval"]:
        low, high = min(1 / row["interval"][1], ratio), max(1 / row["interval"][0], ratio)
        certainty += f" (95% interval {_times(low)} to {_times(high)})"
    is_speed = objective._replace(expression=split_limit(objective.expression)[0]).is_speed
    return _times(ratio), f"{_times(ratio)} as {'fast' if is_speed else 'good'}", certainty


def _final_of(point: Point) -> tuple[Any, Any] | None:
    """A search's final measures its entrants in turns."""
    final = point["provenance"].get("details", {}).get("final")
    return (point["provenance"].get("run_id"), final) if final else None


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:#.3g}×"


def _commands(contest: Contest, winner: Point, experiment: str, device: dict[str, str]) -> dict[str, str]:
    if winner["provenance"].get("origin") != "measured":
        words = ["ck-lite", "best", cid_of(experiment), "--format=json"]
        objective = contest.objective
        words += [] if objective == Objective() else [f"--objective={objective.expression}"]
        words += [] if objective.is_speed else ["--maximize" if objective.maximize else "--minimize"]
        return {"As JSON": shlex.join(words)}
    address = address_of(winner.get("program", ""))
    commands = {"Run it": run_command(address, winner, winner["params"], winner["variant"], *_as_flags(device))}
    choices = contest.table.choices
    # With --keep, `choose` follows the rule, also where another configuration did better.
    if contest.is_chosen and all(one["rule"]["keep"] is None for one in choices if "rule" in one):
        flags = device | ({} if contest.is_overall else {"variant": winner["variant"]})
        if len({one["objective"] for one in choices}) > 1:
            flags["objective"] = contest.objective.expression
        commands["In Python"] = python_call(winner, flags, contest.table.entries)
    return commands


def _as_flags(keys: dict[str, str]) -> list[str]:
    return [f"--{name}={value}" for name, value in keys.items()]
