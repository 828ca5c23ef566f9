"""The value of a measured point."""

from typing import Any

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.common.expressions import UnknownNameError, evaluate, parse_expression
from ckrepo_modules.common.point import Point

_ALWAYS_MEASURED = ("time_ms", "max_abs_diff", "rel_error", "kernel_work_group_size", "wall_ms")
_NO_METRICS_OF_THEIR_OWN = ("opencl", "python")


def check_objective(task: Task, objective: str) -> None:
    """Refuse an objective that no point can have, as far as that is known before measuring."""
    if any(variant.runner not in _NO_METRICS_OF_THEIR_OWN for variant in task.variants):
        return
    known = {*_ALWAYS_MEASURED, *task.problem.params}
    for variant in task.variants:
        known |= {*variant.tune, *(name for name, work in (("gflops", variant.flops), ("gbps", variant.bytes)) if work)}
    for name in sorted(parse_expression(objective).names - known):
        key = {"gflops": "flops", "gbps": "bytes"}.get(name)
        advice = f"; add the key {key!r} to program.yaml" if key else suggest(name, known)
        raise CkError(f"--objective names {name!r}, which this program does not measure{advice}")


def value_of(point: Point, objective: str) -> Any:
    """None for a point that failed."""
    if point["status"] != "ok":
        return None
    if objective in point["metrics"]:
        return point["metrics"][objective]
    try:
        return evaluate(objective, point["params"] | point["metrics"])
    except UnknownNameError as error:
        raise CkError(f"the variant {point['variant']} cannot be ranked by --objective: {error}") from error
