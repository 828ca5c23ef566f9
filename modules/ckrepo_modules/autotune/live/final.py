"""Chooses the leaders that are measured again, side by side, before one is called the best."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ckrepo_modules.autotune.live.profiles import TimingProfile
from ckrepo_modules.autotune.space import Configuration
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.protocol import repetition_seconds

_MOST_LEADERS = 8
_FEWEST_LEADERS = 3
_MOST_YARDSTICKS = 4
_CHEAP_SECONDS = 0.025  # a yardstick that is this quick enters however far behind it is
_FEWEST_ROUNDS, _USUAL_ROUNDS, _MOST_ROUNDS = 3, 15, 50
_LAUNCHES_A_SAMPLE = 2  # after a rival has had the caches, a launch warms them


class Final(NamedTuple):
    entrants: list[Configuration]
    repetitions: int
    seconds: float  # that it will take, roughly


def plan_final(
    costs: Mapping[Configuration, float],
    points: Mapping[Configuration, Point],
    yardsticks: Sequence[Configuration],
    allowance: float,
    profile: TimingProfile,
) -> Final:
    """`costs` holds the best few that are ok, best first. Affordable yardsticks enter too, to show what was gained."""

    def launch(configuration: Configuration) -> float:
        return _launch_seconds(points[configuration])

    best = min(costs.values(), default=math.inf)
    close = [one for one, cost in costs.items() if cost - best <= profile.reach * abs(best)][:_MOST_LEADERS]
    entrants = max(close, [one for one, cost in costs.items() if cost - best <= abs(best)][:_FEWEST_LEADERS], key=len)
    while len(entrants) > _FEWEST_LEADERS and sum(map(launch, entrants)) * _USUAL_ROUNDS > allowance:
        entrants.pop()
    if not entrants:
        return Final([], 0, 0)
    affordable = max(sum(map(launch, entrants)), _CHEAP_SECONDS)
    others = [one for one in dict.fromkeys(yardsticks) if one not in entrants and one in points]
    others = [one for one in others if points[one]["status"] == "ok" and launch(one) <= affordable][:_MOST_YARDSTICKS]
    return final_of(entrants + others, points, allowance, profile)


def _launch_seconds(point: Point) -> float:
    return max(repetition_seconds(point["metrics"]), 1e-5)


def final_of(
    entrants: list[Configuration], points: Mapping[Configuration, Point], allowance: float, profile: TimingProfile
) -> Final:
    if not entrants:
        return Final([], 0, 0)
    one_round = sum(_launch_seconds(points[one]) for one in entrants)
    wanted = max(profile.final_seconds / one_round, _USUAL_ROUNDS)
    rounds = min(allowance / one_round / _LAUNCHES_A_SAMPLE - 1, wanted)
    repetitions = int(min(max(rounds, _FEWEST_ROUNDS), _MOST_ROUNDS))
    return Final(entrants, repetitions, (repetitions + 1) * _LAUNCHES_A_SAMPLE * one_round)
