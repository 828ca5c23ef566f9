"""What a number means: a metric has a unit and a direction, and an objective says what is ranked by."""

import ast
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo.terminal import format_value
from ckrepo.values import Count
from ckrepo_modules.common.expressions import UnknownNameError
from ckrepo_modules.common.limits import NO_VALUE, has_limit, parse_objective, split_limit
from ckrepo_modules.common.point import Point, Provenance, can_win

Direction = Literal["minimize", "maximize"]


class Metric(NamedTuple):
    name: str
    unit: str = ""
    direction: Direction | None = None  # None: unknown, so an action that ranks by it must be told


Metrics = Mapping[str, Metric]

BUILT_IN: Metrics = {
    metric.name: metric
    for metric in (
        Metric("time_ms", "ms", "minimize"),
        Metric("gflops", "GFLOP/s", "maximize"),
        Metric("gbps", "GB/s", "maximize"),
        Metric("max_abs_diff", "", "minimize"),
        Metric("rel_error", "", "minimize"),
    )
}
# Any other metric is known by the last word of its name: a time, size, energy or error, or a plain rate.
_UNITS = {unit.lower(): unit for unit in "ns us ms s B kB MB GB KiB MiB GiB J mJ W".split()}  # noqa: SIM905
_COSTS = "time|latency|duration|msec|secs?|seconds|cycles|size|bytes|memory|energy|joules|errors?|diff"
_RATES = "bandwidth|throughput|speedup|[kmgt]?flops|[mg]bps|[fq]ps|ops"
_RATE = re.compile(rf"((^|[ _(])({_RATES}|per_s(ec(ond)?)?)|/s(ec)?)\)?$", re.IGNORECASE)
_COST = re.compile(rf"(^|[ _(])({_COSTS})\)?$|[ _(]({'|'.join(_UNITS)})\)?$", re.IGNORECASE)
_PER = re.compile(r"(^|[ _])per[ _][a-z]+$|/", re.IGNORECASE)  # `rows_per_ms` is no time
_SIGNS = {"minimize": -1, "maximize": 1, None: None}
_RISING_FUNCTIONS = ("sqrt", "log2", "log10", "min", "max", "float", "int", "round", "ceil", "floor")


@lru_cache(maxsize=1024)
def _known_by_name(name: str) -> Metric:
    if _RATE.search(name):
        return Metric(name, "", "maximize")
    if (cost := _COST.search(name)) and not _PER.search(name):
        return Metric(name, _UNITS.get((cost[3] or "").lower(), ""), "minimize")
    return Metric(name)


def find_metric(name: str, declared: Metrics | None = None) -> Metric:
    return BUILT_IN.get(name) or (declared or {}).get(name) or _known_by_name(name)


def declared_metrics(provenances: Iterable[Provenance]) -> dict[str, Metric]:
    """The metrics that programs, observers and importers declared. Of several declarations the last counts."""
    return {
        name: Metric(name, keys.get("unit", ""), keys.get("direction"))
        for provenance in provenances
        for name, keys in provenance.get("metrics", {}).items()
    }


class Objective(NamedTuple):
    """A metric, or an expression of metrics and parameters, and which way is better."""

    expression: str = "time_ms"
    maximize: bool = False

    @property
    def is_speed(self) -> bool:
        """Whether it is the time, or a rate that follows from it. These rank configurations alike."""
        return self in (("time_ms", False), ("gflops", True), ("gbps", True))

    def agrees_with(self, other: "Objective") -> bool:
        return self == other or (self.is_speed and other.is_speed)

    def value(self, point: Point) -> Any:
        """None for a point that cannot win, or lacks a metric."""
        if not can_win(point["status"], point.get("message")):
            return None
        if self.expression in point["metrics"]:
            return point["metrics"][self.expression]
        try:
            return parse_objective(self.expression)(point["params"] | point["metrics"])
        except UnknownNameError:
            return None

    def require(self, point: Point) -> None:
        """Raise if a point that is ok cannot be ranked."""
        is_unranked = can_win(point["status"], point.get("message")) and self.value(point) is None
        if is_unranked and not self.is_beyond_limit(point):
            name = min(self._missing(point), default="value")
            raise CkError(f"{point['variant']} has no metric {name!r} to rank by{suggest(name, point['metrics'])}")

    def is_beyond_limit(self, point: Point) -> bool:
        """Not so if it only lacks a metric, as in a sweep that did not observe it."""
        is_judged = point["status"] == "ok" and has_limit(self.expression) and not self._missing(point)
        return is_judged and self.value(point) is None

    def _missing(self, point: Point) -> set[str]:
        return parse_objective(self.expression).names - {*point["params"], *point["metrics"]}

    def cost(self, value: Any) -> float:
        """Less is always better. Without a finite value the cost is infinite."""
        if type(value) is not float and not isinstance(value, int | float | None):  # the first is the quicker test
            raise CkError(f"cannot rank by {self.expression}: it holds {value!r}, which is not a number")
        return math.inf if value is None or not math.isfinite(value) else -value if self.maximize else value


@dataclass(frozen=True, kw_only=True)
class DirectionFlags:
    """
    Args:
        maximize: More is better. It is needed only for a metric whose direction is not known.
        minimize: Less is better.
    """

    maximize: bool | None = None
    minimize: bool | None = None

    def __post_init__(self) -> None:
        if self.maximize is not None and self.maximize == self.minimize:
            raise CkError("give --maximize or --minimize, not both")

    @property
    def direction(self) -> Direction | None:
        if self.maximize is None and self.minimize is None:
            return None
        return "maximize" if self.maximize or self.minimize is False else "minimize"

    def objective_for(
        self,
        expression: str,
        declared: Metrics | None = None,
        parameters: Collection[str] = (),
        stored: Iterable[Objective] = (),
    ) -> Objective:
        """The direction is the flags', else that of the last `stored` objective like it, else that of the metrics."""
        expression = expression.strip()
        quoted = re.fullmatch("`[^`]+`", expression)
        expression = expression[1:-1] if quoted else expression
        earlier = [one for one in stored if one.expression == expression]
        if earlier and not self.direction:
            return earlier[-1]
        direction = self.direction or (
            find_metric(expression, declared).direction if quoted else direction_of(expression, declared, parameters)
        )
        if not direction:
            raise CkError(f"ranking by {expression} needs a direction; add --maximize or --minimize")
        return Objective(expression, direction == "maximize")


@dataclass(frozen=True, kw_only=True)
class ObjectiveFlags(DirectionFlags):
    """
    Args:
        objective: The metric to rank by, or an expression, perhaps with a limit: 'time_ms if rel_error < 1e-5'. By
            default it is what the recorded choice was made for, or else time_ms.
        amortize: Rank by the time of one call, with each variant's setup spread over this many calls.
    """

    objective: str | None = None
    amortize: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.amortize is not None:
            if self.objective:
                raise CkError("give --amortize or --objective, not both; an objective can name setup_ms itself")
            object.__setattr__(self, "objective", f"time_ms + setup_ms / {self.amortize}")
            object.__setattr__(self, "amortize", None)  # a copy of these flags has only the objective
        if self.objective:
            object.__setattr__(self, "objective", self.objective.strip().removesuffix(NO_VALUE))

    @property
    def given(self) -> bool:
        return bool(self.objective or self.direction)


def direction_of(
    expression: str, declared: Metrics | None = None, parameters: Collection[str] = ()
) -> Direction | None:
    """That of a metric, or of an expression in which all metrics pull the same way, such as `gflops / energy_j`."""
    parameters = set(parameters) - BUILT_IN.keys()
    if expression in (declared or {}):
        return find_metric(expression, declared).direction

    def sign(node: ast.expr) -> int | None:
        """1 if more is better, -1 if less is, 0 for a constant, and None if that is not known."""
        match node:
            case ast.Constant():
                return 0
            case ast.Name(id=name):
                return 0 if name in parameters else _SIGNS[find_metric(name, declared).direction]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return (inner := sign(operand)) and -inner
            case ast.BinOp(op=ast.Mult() | ast.Div() | ast.Pow()) if negated := _without_minus(node):
                return sign(ast.UnaryOp(ast.USub(), negated))
            case ast.BinOp(left=left, op=ast.Add() | ast.Mult() | ast.Pow(), right=right):
                return agreed(sign(left), sign(right))
            case ast.BinOp(left=left, op=ast.Sub() | ast.Div(), right=right):
                return agreed(sign(left), (divisor := sign(right)) and -divisor)
            case ast.IfExp(body=body, orelse=ast.Constant(value=None)):
                return sign(body)
            case ast.Call(func=ast.Name(id=name), args=arguments) if name in _RISING_FUNCTIONS:
                return agreed(*map(sign, arguments))
        return None

    def agreed(*signs: int | None) -> int | None:
        pulls = set(signs) - {0}
        return None if len(pulls) > 1 else next(iter(pulls), 0)

    if (
        not has_limit(expression)
        and re.fullmatch(r"[\w ]+(/s(ec)?| ?\([\w/]+\))?", expression)
        and not re.match(r"\w+\(", expression)
    ):  # a name
        return None if expression in parameters else find_metric(expression).direction
    found = sign(parse_objective(expression).tree)
    return "maximize" if found == 1 else "minimize" if found == -1 else None


def _without_minus(node: ast.BinOp) -> ast.BinOp | None:
    """The product or power with one factor's sign taken out, which turns its direction round."""
    match node.left, node.right:
        case ast.UnaryOp(op=ast.USub(), operand=left), right:
            return ast.BinOp(left, node.op, right)
        case left, ast.UnaryOp(op=ast.USub(), operand=right):
            return ast.BinOp(left, node.op, right)
    return None


def describe_value(value: Any, expression: str) -> str:
    name = split_limit(expression)[0]
    return f"{format_value(value)} {'ms' if name == 'time_ms' else name}"
