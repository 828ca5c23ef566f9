"""The choices that points of format 1 imply. That format stored none, and ranked the points at each read."""

from collections import defaultdict
from contextlib import suppress

from ckrepo import CkError
from ckrepo_modules.common.metrics import Objective, direction_of
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.choices import ALL_VARIANTS, Case, configuration_of, decide
from ckrepo_modules.experiment.storage.format_1 import is_measured
from ckrepo_modules.experiment.storage.records import Choice


def infer_choices(points: list[Point]) -> list[Choice]:
    """`points` are oldest first. Only the program can tell whether a choice met its default, so `measured` has every
    configuration, and the name of each variant that was searched.
    """
    cases: dict[tuple[str, Case], list[Point]] = defaultdict(list)
    for point in points:
        provenance = point["provenance"]
        if is_measured(provenance) and point["variant"] != provenance.get("baseline"):
            with suppress(TypeError):  # a parameter that is no scalar, in a stranger's record
                cases[point.get("program", ""), Case.of_point(point)].append(point)
    choices = []
    for own in cases.values():
        revisions: dict[tuple[str, str], list[Point]] = defaultdict(list)
        for point in own:
            revisions[point["variant"], point["provenance"]["source_hash"]].append(point)
        latest = {point["variant"]: point["provenance"]["source_hash"] for point in own}
        current = [point for point in own if point["provenance"]["source_hash"] == latest[point["variant"]]]
        for among, rivals in [(ALL_VARIANTS, current), *((key[0], group) for key, group in revisions.items())]:
            with suppress(CkError):
                choices += _infer(rivals, among)
    return choices


def _infer(points: list[Point], among: str) -> list[Choice]:
    searched = {point["variant"] for point in points if point["provenance"].get("action") == "autotune"}
    newest = {configuration_of(point): point for point in points} if len(points) > 1 or searched else {}
    if len(newest) < 2 and not searched:
        return []
    aims = [aim for point in points if (aim := point["provenance"].get("details", {}).get("aim"))]
    thorough = [point for point in newest.values() if not point["provenance"].get("quick")]
    if all(point["provenance"].get("details", {}).get("yardstick") for point in thorough):
        thorough = []  # such as the default of a losing variant
    objective = _objective(str(aims[-1])) if aims else Objective()
    choice = decide(list(newest.values()), objective, among, points[-1]["timestamp"], finalists=thorough)
    return [choice | {"measured": [*newest, *searched], "inferred": True}]


def _objective(aim: str) -> Objective:
    """Format 1 wrote `-(NAME)` for the unusual direction, and took only rates for things to maximise."""
    unusual = aim.startswith("-(") and aim.endswith(")")
    name = aim[2:-1] if unusual else aim
    is_rate = not set(name.removesuffix("/s")) & set("+-*/") and direction_of(name) == "maximize"
    return Objective(name, is_rate != unusual)
