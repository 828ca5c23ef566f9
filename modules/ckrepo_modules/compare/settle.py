"""`compare --settle`: measures the two sides of inconclusive cases side by side, each from its kept sources."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ckrepo import CkError, Entry
from ckrepo.terminal import count_of
from ckrepo_modules.common.point import Point, problem_of, run_device
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RecordFlags, RunRecord
from ckrepo_modules.run.against import AgainstFlags, measure_against
from ckrepo_modules.run.conditions import VERSION, conditions_of, differences
from ckrepo_modules.run.executors import open_executors
from ckrepo_modules.run.measure import plan_jobs
from ckrepo_modules.run.recorded import flags_of, program_as_recorded, sweep_of
from ckrepo_modules.verdict.judge import CasePair
from ckrepo_modules.verdict.significance import processes_needed


def settle_cases(
    pairs: list[CasePair], open_cases: Sequence[int], entries: list[Entry], threshold: float
) -> tuple[list[CasePair], list[str]]:
    """The pairs, with new points in those cases that could be measured; and notes."""
    groups: dict[Any, dict[int, tuple[Point, Point]]] = defaultdict(dict)
    for index in open_cases:
        _, new, old = pairs[index]
        assert new and old
        shared = [one["provenance"].get(key) for one in (new, old) for key in ("sources", "cold_cache")]
        groups[str([shared, run_device(new)])][index] = new, old
    pairs, causes = pairs.copy(), Counter[str]()
    for group in groups.values():
        try:
            for index, (new, old) in zip(group, _measure(list(group.values()), entries, threshold), strict=True):
                if cause := _lost_difference(group[index], (new, old)):
                    causes[cause] += 1
                else:
                    pairs[index] = pairs[index]._replace(new=new, old=old)
        except CkError as error:
            causes[str(error)] += len(group)
    count = len(open_cases) - causes.total()
    settled = [f"{count_of(count, 'case')} measured again side by side, from the kept sources"] if count else []
    return pairs, [*settled, *(f"{count_of(n, 'case')} could not be settled: {cause}" for cause, n in causes.items())]


def _lost_difference(recorded: tuple[Point, Point], repeated: tuple[Point, Point]) -> str:
    """What set the sides apart may be why their times differ, so each must have been repeated with its own."""
    new, old = map(conditions_of, recorded)
    changed = {name for sides in zip(recorded, repeated, strict=True) for name in differences(*sides)}
    lost = [name for name in new if new[name] != old[name] and name in changed - {VERSION}]
    advice = "`run --against=point:ID` compares the sources alone"
    return f"the sides may differ in {' and '.join(lost)}, which cannot be put back; {advice}" if lost else ""


def _measure(cases: list[tuple[Point, Point]], entries: list[Entry], threshold: float) -> list[tuple[Point, Point]]:
    """All have the same two sources and the same device."""
    first = cases[0][0]
    programs = [program_as_recorded(point, entries, point.get("program", "")) for point in cases[0]]
    with open_executors(programs[0], replace(flags_of(first), variant=None)) as (executor, *_):
        pairs = []
        for sides in cases:
            if {run_device(point).get("name") for point in sides} != {executor.device.name}:
                raise CkError(f"they were not both measured on this machine's {executor.device.name}")
            if (
                len({str([problem_of(one), one.get("dataset"), one["provenance"].get("cold_cache")]) for one in sides})
                > 1
            ):
                raise CkError("their sides solve different problems")
            ours, theirs = (
                plan_jobs(sweep_of(point, program, flags_of(point, "all")), executor)[0]
                for point, program in zip(sides, programs, strict=True)
            )
            pairs.append((ours, replace(theirs, problem=replace(theirs.problem, seed=ours.problem.seed))))
        protocol = Protocol(
            processes=processes_needed(len(cases)), cold_cache=bool(first["provenance"].get("cold_cache"))
        )
        with RunRecord("compare", RecordFlags()) as record:
            _, compared = measure_against({executor: list(pairs)}, protocol, record, AgainstFlags(threshold=threshold))
    return [(new, old) for _, new, old in compared["cases"]]
