"""The pairs that `run --against --record` measured, so that they can be judged again."""

from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.common.point import Point, run_device
from ckrepo_modules.compare.sides import Sides
from ckrepo_modules.compare.spread import points_with
from ckrepo_modules.experiment.objectives import choose_objective
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.verdict.judge import CasePair, pair_label


def paired_rows(table: Table) -> Table:
    """Of each program, those of its newest comparison. Empty if anything else was recorded last."""
    details = [provenance.get("details", {}) for provenance in table.provenances]
    if "side" not in details[-1]:
        return table.take([])
    runs = table.column("run_id")
    newest = {own["of"]: run for own, run in zip(details, runs, strict=True) if "side" in own}
    return table.filter("side" in own and newest[own["of"]] == run for own, run in zip(details, runs, strict=True))


def recorded_sides(table: Table, ranking: ObjectiveFlags, metric: str | None) -> Sides:
    objective = choose_objective(table, ranking, metric)
    cases: dict[tuple[str, int], dict[str, Point]] = {}
    for point in points_with(table, objective.expression):
        details = point["provenance"]["details"]
        cases.setdefault((details["of"], details["pair"]), {})[details["side"]] = point
    several_devices = len({run_device(point).get("name") for sides in cases.values() for point in sides.values()}) > 1
    several_programs, pairs = len({program for program, _ in cases}) > 1, []
    for (program, _), sides in sorted(cases.items()):
        new, old = sides.get("new"), sides.get("old")
        label = f"{program} " * several_programs + pair_label(new, old, several_devices=several_devices)
        pairs.append(CasePair(label, new, old))
    return Sides(pairs, objective, table.entries, f"{', '.join(entry.name for entry in table.entries)}, side by side")
