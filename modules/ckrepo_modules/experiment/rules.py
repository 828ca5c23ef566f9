"""Follows a rule: from sizes to a configuration, with no program, device or file."""

import keyword
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ckrepo import CkError
from ckrepo_modules.common.expressions import ExpressionError, evaluate
from ckrepo_modules.experiment.storage.records import Choice, Neighbours, Option, Rule

Sizes = Mapping[str, Any]  # every parameter of the problem, and its dataset's facts as `dataset_NAME`

ALWAYS = "True"
DEFAULT = -1  # in an order, it stands for the option that is the program's default at these sizes
LEAST_PLACE = 1e-9  # on an axis, since places are compared by their ratio
ALMOST_ONE = 0.999  # taken from a ratio, so that a tuned shape outvotes all others at its own place


def rules_in_force(choices: Collection[Choice]) -> list[Choice]:
    """Of the choices with a rule, the latest that applies to each problem of the others. The latest comes first.

    Rules for different texts or switches stand side by side.
    """
    found, problems = list[Choice](), [one["problem"] for one in choices if "rule" not in one]
    for choice in sorted((one for one in choices if "rule" in one), key=lambda one: one["order"], reverse=True):
        others = [one for one in problems if holds(f"not ({choice['rule']['when']})", one)]
        if len(others) < len(problems) or not (problems or found):
            found.append(choice)
        problems = others
    return found


def follow(rule: Rule, sizes: Sizes) -> Option | None:
    """The configuration for these sizes, or None where the rule has none. The exported functions do the same."""
    return next(valid_options(rule, sizes), None)


def valid_options(rule: Rule, sizes: Sizes) -> Iterator[Option]:
    """Those whose guards hold, the best first."""
    if holds(rule["when"], sizes):
        options = rule["options"]
        for place in (*order_at(rule, sizes), *range(rule["kept"], len(options))):
            at = default_at(rule, sizes) if place == DEFAULT else place
            if at is not None and holds(options[at]["guard"], sizes):
                yield options[at]


def default_at(rule: Rule, sizes: Sizes) -> int | None:
    return next((one["option"] for one in rule.get("defaults", ()) if holds(one["when"], sizes)), None)


def order_at(rule: Rule, sizes: Sizes) -> list[int]:
    """The first branch that holds gives the order, and where none does, the neighbours."""
    for branch in rule["branches"]:
        if holds(branch["when"], sizes):
            return branch["order"]
    scores = _scores(rule["neighbours"], sizes) if rule["neighbours"] else []
    return sorted(picks_of(rule), key=scores.__getitem__) if scores else []


def picks_of(rule: Rule) -> list[int]:
    """What the neighbours rank. Of two that tie, the earlier comes first."""
    return [*[DEFAULT] * bool(rule.get("defaults")), *range(rule["kept"])]


def holds(condition: str, sizes: Sizes) -> bool:
    """One that cannot be worked out, as for a division by zero, does not hold."""
    try:
        return condition == ALWAYS or bool(evaluate(condition, sizes))
    except ExpressionError:
        return False


def _scores(neighbours: Neighbours, sizes: Sizes) -> list[float]:
    """No product here feeds a sum, so a C compiler has nothing to fuse, and its result is the same to the last bit."""
    try:
        here = [max(float(evaluate(axis, sizes)), LEAST_PLACE) for axis in neighbours["axes"]]
        waves = [float(evaluate(one, sizes)) for one in neighbours.get("waves", ())]
    except (ExpressionError, TypeError, ValueError, OverflowError):
        return []
    scores = [0.0] * len(neighbours["losses"][0])
    for there, losses in zip(neighbours["places"], neighbours["losses"], strict=True):
        ratio = apart = 1.0
        for mine, other in zip(here, there, strict=True):
            ratio = ratio * mine / other if mine > other else ratio * other / mine
        for _ in range(neighbours["power"]):
            apart *= ratio - ALMOST_ONE
        scores = [score + loss / apart for score, loss in zip(scores, losses, strict=True)]
    return [score * count for score, count in zip(scores, waves, strict=True)] if waves else scores


def check_rule(rule: Rule) -> None:
    """A record may be a stranger's. This one's parts fit together, or else it raises."""
    count, near = len(rule["options"]), rule["neighbours"]
    sound = 0 < rule["kept"] <= count and all(0 <= one["option"] < count for one in rule.get("defaults", ()))
    picks = picks_of(rule) if sound else [0]
    sound &= all(picks[0] <= at < count for one in rule["branches"] for at in one["order"])
    if near:
        sound &= 0 < near["power"] <= 16 and len(near["places"]) == len(near["losses"]) > 0
        sound &= all(len(place) == len(near["axes"]) for place in near["places"])
        sound &= all(LEAST_PLACE <= value < 1e300 for place in near["places"] for value in place)
        sound &= all(len(row) == len(picks) and all(abs(one) < 1e300 for one in row) for row in near["losses"])
        sound &= len(near.get("waves", picks)) == len(picks)
    if not sound:
        raise CkError("the recorded rule is damaged; run `autotune` on its shapes again")


def describe_option(option: Option) -> str:
    return " ".join([option["variant"], *(f"{name}={value}" for name, value in option["tunables"].items())])


def is_at(sizes: Sizes, varying: Collection[str] | None = None) -> str:
    """A condition that holds at these sizes alone. With `varying`, it names only those and the whole numbers."""
    names = (name for name in filter(is_name, sizes) if varying is None or name in varying or type(sizes[name]) is int)
    return " and ".join(f"{name} == {sizes[name]!r}" for name in names) or ALWAYS


def is_name(name: str) -> bool:
    """Whether a size of this name can stand in an expression, and in an exported function."""
    return name.isidentifier() and name.isascii() and not (keyword.iskeyword(name) or name.startswith("_"))
