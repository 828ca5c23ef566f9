"""Where the winner is decided: what a search or a sweep chose, and which of several choices stands."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import Point, problem_of, run_device, tunables_of
from ckrepo_modules.common.privacy import recorded_params
from ckrepo_modules.experiment.storage.records import Choice

ALL_VARIANTS = ""
_LEADERS_NAMED = 16  # so that a choice can replace one that its writer never saw, after a merge


class Case(NamedTuple):
    """What a choice is for. A new driver seldom changes which configuration is best, so it is no part of the device."""

    device: tuple[str, ...]
    dataset: str
    cold_cache: bool
    problem: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, device: Mapping[str, Any], dataset: str, cold_cache: bool, problem: Mapping[str, Any]) -> "Case":
        model = tuple(str(device.get(fact)) for fact in ("name", "platform", "compute_units"))
        return cls(model, dataset, cold_cache, tuple(sorted(recorded_params(problem).items())))

    @classmethod
    def of_point(cls, point: Point) -> "Case":
        cold_cache = bool(point["provenance"].get("cold_cache"))
        return cls.of(run_device(point), point.get("dataset", ""), cold_cache, problem_of(point))

    @classmethod
    def of_choice(cls, choice: Choice) -> "Case":
        problem = tuple(sorted(recorded_params(choice["problem"]).items()))
        return cls(tuple(choice["device"]), choice["dataset"], choice["cold_cache"], problem)


def configuration_id(variant: str, tunables: Mapping[str, Any]) -> str:
    return digest_of(variant, recorded_params(tunables))[:12]


def configuration_of(point: Point) -> str:
    return configuration_id(point["variant"], tunables_of(point))


def winner_id(choice: Choice) -> str:
    return configuration_id(choice["variant"], choice["tunables"])


def choice_objective(choice: Choice) -> Objective:
    return Objective(choice["objective"], choice["maximize"])


def rank_points(points: Iterable[Point], objective: Objective) -> list[Point]:
    """The best first, and those that failed last. A GPU's clock is coarse enough for ties, which the earlier wins."""
    return sorted(points, key=lambda point: (objective.cost(objective.value(point)), point.get("timestamp", "")))


def decide(
    points: Sequence[Point],
    objective: Objective,
    among: str,
    order: str,
    *,
    finalists: Sequence[Point] = (),
    earlier_winners: Collection[str] = (),
) -> Choice:
    """The choice that a point for each configuration of one case comes to.

    The quickest of many quick trials is partly luck, so `finalists` that work have the last word.
    """
    ranked, leaders = (
        rank_points((point for point in group if among in (ALL_VARIANTS, point["variant"])), objective)
        for group in (points, finalists)
    )
    winner = next((one for one in leaders[:1] if objective.cost(objective.value(one)) < math.inf), ranked[0])
    value, case = objective.value(winner), Case.of_point(winner)
    measured = [configuration_of(point) for point in (ranked if earlier_winners else ranked[:_LEADERS_NAMED])]
    return {
        "record": "choice",
        "order": order,
        "program": winner.get("program", ""),
        "device": list(case.device),
        "dataset": case.dataset,
        "problem": problem_of(winner),
        "cold_cache": case.cold_cache,
        "among": among,
        "objective": objective.expression,
        "maximize": objective.maximize,
        "variant": winner["variant"],
        "tunables": tunables_of(winner),
        "source_hash": winner["provenance"].get("source_hash", ""),
        "point": winner.get("point", ""),
        "value": value if objective.cost(value) < math.inf else None,
        "verified": winner.get("verified", False),
        "quick": winner["provenance"].get("quick", False),
        "measured": [one for place, one in enumerate(measured) if place < _LEADERS_NAMED or one in earlier_winners],
    }


def standing_choice(choices: Iterable[Choice], objective: Objective | None = None) -> Choice | None:
    """Of the choices for one case whose winners are of the current revision, the one that holds.

    It is for `objective`, or else for that of the latest. It gives way only to one that measured its winner too.
    """
    ordered = sorted(choices, key=lambda choice: choice["order"])
    standing = None
    for choice in ordered:
        if not choice_objective(choice).agrees_with(objective or choice_objective(ordered[-1])):
            continue
        if standing is None or standing["value"] is None or _replaces(choice, standing):
            standing = choice
    return standing


def overrules(choice: Choice, rule: Choice) -> bool:
    """Whether a problem's own choice holds there, in place of a rule."""
    return choice["order"] > rule["order"] or rule["rule"]["keep"] is None


def _replaces(choice: Choice, standing: Choice) -> bool:
    if winner_id(standing) in (winner_id(choice), *choice["measured"]):
        return True
    cost = choice_objective(choice).cost  # format 1 ranked the points of all experiments together
    return choice.get("inferred", False) and cost(choice["value"]) < cost(standing["value"])
