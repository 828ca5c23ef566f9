"""`compile`."""

from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from ckrepo import CkError, Target, timer
from ckrepo.actions import OtherKeys
from ckrepo.terminal import format_table
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.common.point import describe_point
from ckrepo_modules.device.worker import PointFailure
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.limits import skip_reason
from ckrepo_modules.program.runner import runner_of
from ckrepo_modules.run.action import raise_on_failure
from ckrepo_modules.run.flags import ProgramFlags, open_executors, open_program, program_values
from ckrepo_modules.run.measure import plan_jobs
from ckrepo_modules.run.output import describe_device
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.run.tuned import Tuning


def compile_(
    target: Target, *, flags: ProgramFlags, plan: str | None = None, untuned: bool = False, params: OtherKeys
) -> dict[str, Any]:
    """Build what `run` would measure, and show the build log and each kernel's use of resources.

    This executes the entry's build steps. It takes the program's parameters and tunables as `run` does.

    Args:
        plan: A named sweep of the program's.
        untuned: Take the program's defaults, not the recorded choice.
    """
    if flags.cluster:
        raise CkError("compile builds on this machine; run and autotune take --cluster")
    program = open_program(target, flags)
    sweep = Sweep(program, flags, program_values(program, params), plan=plan)
    points: list[dict[str, Any]] = []
    with open_executors(program, flags) as executors:
        for executor in executors:
            tuned = Tuning(program, executor.device, ObjectiveFlags(), ignored=untuned).choose
            with timer("build"):
                points += _build_all(plan_jobs(sweep, executor, tuned), executor, flags.timeout)
    result = {"program": program.name, "device": executors[0].device.record(), "points": points}
    raise_on_failure(result)
    return result


def _build_all(jobs: list[Job], executor: Executor, timeout: float) -> Iterator[dict[str, Any]]:
    distinct = {
        (job.variant.name, str(job.tuning), skip_reason(job) or runner_of(job).build_id(job)): job for job in jobs
    }
    started = [(job, skip_reason(job) or executor.prebuild(job, timeout)) for job in distinct.values()]
    for job, build in started:
        outcome = build.result() if isinstance(build, Future) else PointFailure("skipped", str(build))
        point = {"variant": job.variant.name, "params": job.tuning, "device": describe_device(job.device.facts)}
        if isinstance(outcome, PointFailure):
            yield point | {"status": outcome.status, "message": str(outcome), "log": outcome.log}
        else:
            yield point | {"status": "ok", "options": runner_of(job).options(job)} | outcome


def show_compile(result: dict[str, Any]) -> str:
    return "\n\n".join(map(_show_build, result["points"]))


def _show_build(point: Any) -> str:
    outcome = ": ".join(filter(None, (point["status"], point.get("message"))))
    lines = [f"{describe_point(point)} on {point['device']}: {outcome}"]
    if resources := point.get("resources"):
        headings = [key.replace("_", " ") for key in resources[0]]
        lines.append(format_table(headings, [list(kernel.values()) for kernel in resources]))
    return "\n".join(filter(None, [*lines, point.get("log")]))
