"""Pairs each new point with the baseline's point of the same case."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ckrepo import CkError
from ckrepo_modules.common.point import more_is_better
from ckrepo_modules.compare.cases import row_labels
from ckrepo_modules.compare.columns import column_of, lone_constants, some, swept_alike, why_no_case
from ckrepo_modules.compare.verdicts import Pair
from ckrepo_modules.experiment.hosts import host_names, host_notes, with_hosts_as_devices
from ckrepo_modules.experiment.table import Table

_PLACE = ("device", "machine", "experiment")
_MOST_CONSTANTS_NAMED = 8

_Match = tuple[int | None, int | None]  # rows of the new table and the old


def match_cases(
    new: Table, old: Table, metric: str, *, across_variants: bool, across_devices: bool
) -> tuple[list[Pair], list[str]]:
    """The pairs, and notes on what differs between their sides."""
    notes = []
    new_devices, old_devices = set(new.column("device")), set(old.column("device"))
    place = ["device"] if new_devices & old_devices else []
    if place and old_devices - new_devices:
        notes.append(
            f"the baseline's points from {some(old_devices - new_devices)} are left out: no new point is from there"
        )
        old = old.filter(device in new_devices for device in old.column("device"))
    elif not place and len(old_devices) > 1:
        raise CkError(f"the baseline has several devices ({some(old_devices)}); choose one with --baseline-device")
    program = ["program"] if new.varying(["program"]) or old.varying(["program"]) else []
    lone = lone_constants(new, old)
    notes += lone.values()
    problem = list(dict.fromkeys([*program, "dataset", *new.parameters, *old.parameters]))
    problem = [name for name in problem if name not in (*new.tunables, *old.tunables, *lone)]
    problem += new.varying(["cold_cache"]) or old.varying(["cold_cache"])
    # A name is a tunable on one side and a parameter on the other when the two came from different tools.
    swept = [
        name
        for name in dict.fromkeys([*new.parameters, *old.parameters, *new.swept, *old.swept])
        if name not in problem and name not in lone
    ]
    matches: list[_Match] = []
    stand_ins: dict[int, int] = {}
    if across_variants:
        for rows in _grouped(new, ["variant"], range(len(new))).values():
            shared = swept_alike(new.take(rows), old, swept)
            matches += _match(new, rows, old, [*place, *problem, *shared], metric)
    else:
        matches += _match(new, range(len(new)), old, [*place, "variant", *problem, *swept], None)
        # Not merely by another name: the machines of a CI service change, and a lost variant must still show.
        meant = across_devices or set(new.column("device_type")).isdisjoint(old.column("device_type"))
        if meant and not place and None not in new_devices | old_devices:
            matches, stand_ins = _pair_sole_variants(matches, new, old, problem, metric)
    if not place:
        matches = _without_host_pairs(matches, new, old, notes)
    places = new.varying(_PLACE), old.varying(_PLACE)
    notes += host_notes(new) if place else []
    new, old = with_hosts_as_devices(new), with_hosts_as_devices(old)
    both = [(a, b) for a, b in matches if a is not None and b is not None]
    shown = [*program, "variant", *(name for name in problem if name != "program"), *swept]
    if not both:
        example = f"the new points are like {_labels(new, shown)[0]!r}, the baseline's like {_labels(old, shown)[0]!r}"
        causes = why_no_case(new, old, problem if across_variants else shown)
        raise CkError(f"no case in common: {'; '.join(causes or [example])}")
    ours, theirs = new.column("variant"), old.column("variant")
    if stand_ins:
        versus = some({f"{ours[a]} with the baseline's {theirs[b]}" for a, b in stand_ins.items()})
        notes.append(f"each device ran one variant, so different variants are compared: {versus}")
    if (across_variants or stand_ins) and any(name in old.swept for name in old.varying(swept)):
        notes.append("where the baseline has several configurations for a case, its best is used")
    if len(constant := [name for name in shown if _is_constant(name, new, old)]) > _MOST_CONSTANTS_NAMED:
        shown = [name for name in shown if name == "variant" or name not in constant]  # CK's points have dozens
    notes += _differences(
        new, old, both, [] if across_variants else [pair for pair in both if pair[0] not in stand_ins]
    )
    labels = _labels(new, [*shown, *places[0]]), _labels(old, [*shown, *places[1]])
    for a, b in stand_ins.items():
        labels[0][a] += f" vs {theirs[b]}"
    new_points, old_points = new.points(), old.points()
    pairs = [
        Pair(
            labels[1][b or 0] if a is None else labels[0][a],
            None if a is None else new_points[a],
            None if b is None else old_points[b],
        )
        for a, b in matches
    ]
    return pairs, notes


def _match(new: Table, rows: Iterable[int], old: Table, columns: list[str], best_by: str | None) -> Iterator[_Match]:
    """Of a case's several baselines, take one from the same machine; then the best, if asked, or else the newest."""
    candidates, wanted = _grouped(old, columns, range(len(old))), _grouped(new, columns, rows)
    new_machines, machines, times = new.column("machine"), old.column("machine"), old.column("timestamp")
    merits = _merits(old, best_by) if best_by else [0.0] * len(old)
    new_merits = _merits(new, best_by) if best_by else [0.0] * len(new)
    quick = old.column("quick") if best_by else []
    for key, new_rows in wanted.items():
        ranked = sorted(candidates.get(key, ()), key=lambda row: (merits[row], times[row] or ""))
        on_machine = {machines[row]: row for row in ranked}
        thorough = {machines[row]: row for row in ranked if not quick[row]} if best_by else {}
        for row in new_rows:
            best = on_machine.get(new_machines[row], ranked[-1] if ranked else None)
            # A tuner's quick trial gives no verdict, so it must not shield a point that loses to a thorough one too.
            sure = None if best is None else thorough.get(machines[best])
            yield row, sure if sure is not None and merits[sure] > new_merits[row] else best
    yield from ((None, old_rows[-1]) for key, old_rows in candidates.items() if key not in wanted)


def _pair_sole_variants(
    matches: list[_Match], new: Table, old: Table, problem: list[str], metric: str
) -> tuple[list[_Match], dict[int, int]]:
    """Between devices, pair the rows of a problem for which each ran just one variant of a program, but not the same.

    Returns all matches, and those that are new. On one device this must not happen: there a variant has gone missing.
    """
    columns = list(dict.fromkeys(["program", *problem]))
    theirs, merits = _sole_variants(old, columns), _merits(old, metric)
    stand_ins: dict[int, int] = {}
    for (_, *key), (variant, rows) in _sole_variants(new, ["device", *columns]).items():
        other, old_rows = theirs.get(tuple(key), (variant, []))
        if other != variant:
            stand_ins |= dict.fromkeys(rows, max(reversed(old_rows), key=merits.__getitem__))
    taken = set(stand_ins.values())
    settled = {row for _, rows in theirs.values() if taken.intersection(rows) for row in rows}
    statuses = new.column("status")
    kept = [(a, b) for a, b in matches if b not in settled or (a is not None and statuses[a] != "skipped")]
    return [(a, b if a is None else stand_ins.get(a, b)) for a, b in kept], stand_ins


def _without_host_pairs(matches: list[_Match], new: Table, old: Table, notes: list[str]) -> list[_Match]:
    """numpy beside a GPU against numpy elsewhere says nothing of the GPU. It stays if it failed or is all there is."""
    ours, theirs = host_names(new), host_names(old)
    if not (ours or theirs):
        return matches
    new_states, old_places = new.keys(["ran_on", "status"]), old.column("ran_on")
    both = {(a, b) for a, b in matches if a is not None and b is not None}
    hosted = {
        (a, b)
        for a, b in both
        if (a in ours or b in theirs) and new_states[a] == ("host", "ok") and old_places[b] == "host"
    }
    variants = new.column("variant")
    staying = {variants[a] for a, _ in both - hosted}
    if not staying:
        return matches
    alone = {(a, b) for a, b in matches if a is not None and b is None and a in ours and new_states[a][1] == "ok"}
    if not (gone := hosted | {(a, b) for a, b in alone if variants[a] not in staying}):
        return matches
    notes.append(f"left out, since it ran on the host and not on the GPU: {some({variants[a] for a, _ in gone})}")
    return [match for match in matches if match not in gone]


def _sole_variants(table: Table, columns: list[str]) -> dict[tuple[Any, ...], tuple[str, list[int]]]:
    """The variant and its rows, for each group in which only one ran."""
    variants = table.column("variant")
    ran = (row for row, status in enumerate(table.column("status")) if status != "skipped")
    groups = _grouped(table, columns, ran).items()
    return {key: (variants[rows[0]], rows) for key, rows in groups if len({variants[row] for row in rows}) == 1}


def _merits(table: Table, metric: str) -> list[float]:
    sign = 1 if more_is_better(metric) else -1
    return [
        sign * value if status == "ok" and value is not None and math.isfinite(value) else -math.inf
        for value, status in zip(column_of(table, metric), table.column("status"), strict=True)
    ]


def _is_constant(name: str, new: Table, old: Table) -> bool:
    return len({*column_of(new, name), *column_of(old, name)}) == 1


def _grouped(table: Table, names: list[str], rows: Iterable[int]) -> dict[tuple[Any, ...], list[int]]:
    keys = list(zip(*(column_of(table, name) for name in names), strict=True))
    groups = defaultdict(list)
    for row in rows:
        groups[keys[row]].append(row)
    return groups


def _labels(table: Table, names: list[str]) -> list[str]:
    return row_labels(table, [name for name in names if table.has(name)])


def _differences(new: Table, old: Table, both: list[tuple[int, int]], alike: list[tuple[int, int]]) -> Iterator[str]:
    """`alike` are those of the pairs whose sides are meant to be the same code."""
    facts = {name: (f"the {name}", both) for name in ("device", "driver", "machine")}
    facts |= {"program": ("the program", alike), "source_hash": ("the source", alike)}
    facts |= {name: (f"the tunable {name}", alike) for name in new.tunables if name in old.tunables}
    for name, (words, pairs) in facts.items():
        ours, theirs = new.column(name), old.column(name)
        if changed := [(ours[a], theirs[b]) for a, b in pairs if ours[a] != theirs[b]]:
            now, before = (some(set(values)) for values in zip(*changed, strict=True))
            yield f"{words} differs: {before} in the baseline, {now} now"
    ours, theirs = new.provenances, old.provenances
    if any(bool(ours[a].get("cold_cache")) != bool(theirs[b].get("cold_cache")) for a, b in both):
        yield "only one side was timed with --cold-cache"
