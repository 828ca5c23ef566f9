"""`compile`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any, Literal

from ckrepo import CkError, Target, timer
from ckrepo.actions import OtherKeys
from ckrepo.terminal import format_table
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.common.point import describe_point
from ckrepo_modules.device.selection import imagined_device
from ckrepo_modules.device.worker import PointFailure
from ckrepo_modules.engine.build_pool import BuildPool
from ckrepo_modules.engine.executor import Executor, LocalExecutor
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.limits import skip_reason
from ckrepo_modules.program.runner import runner_of, runs_on_host
from ckrepo_modules.run.executors import open_executors
from ckrepo_modules.run.flags import ProgramFlags, open_program, program_values
from ckrepo_modules.run.measure import plan_jobs
from ckrepo_modules.run.output import describe_device, rest_of_log
from ckrepo_modules.run.result import raise_on_failure
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.run.tuned import Tuning


def compile_(
    target: Target,
    *,
    flags: ProgramFlags,
    plan: str | None = None,
    untuned: bool = False,
    arch: str | None = None,
    show: Literal["ptx", "sass"] | None = None,
    params: OtherKeys,
) -> dict[str, Any]:
    """Build what `run` would measure, and show the build log and each kernel's use of resources.

    This executes the entry's build steps. It takes the program's parameters and tunables as `run` does.

    Args:
        plan: A sweep that program.yaml names.
        untuned: Use the program's defaults, not the tuned configuration.
        arch: Build for this architecture, such as sm_90, in place of a device of this machine.
        show: Show the built code too.
    """
    if flags.cluster:
        raise CkError("compile builds on this machine; run and autotune take --cluster")
    if arch and flags.device:
        raise CkError("give --arch or --device, not both")
    program = open_program(target, flags)
    sweep = Sweep(program, flags, program_values(program, params), plan=plan)
    points: list[dict[str, Any]] = []
    with ExitStack() as stack:
        if arch:
            executors: list[Executor] = [stack.enter_context(LocalExecutor(imagined_device(arch)))]
        else:
            executors = stack.enter_context(open_executors(program, flags))
        for executor in executors:
            tuned = Tuning(program, executor.device, ObjectiveFlags(), ignored=untuned).choose
            jobs = plan_jobs(sweep, executor, tuned)
            if arch and all(runs_on_host(job) or not executor.device.serves(runner_of(job).backend) for job in jobs):
                raise CkError(f"none of these variants of {program.name} is built for {arch}")
            with timer("build"), closing(BuildPool(executor.device, takes_idle=True)) as builders:
                points += _build_all(jobs, builders, show, flags.timeout)
    if show and not any(show in point or point["status"] != "ok" for point in points):
        raise CkError(f"these variants have no {show.upper()}; CUDA and Triton variants do")
    result = {"program": program.name, "device": executors[0].device.record(), "points": points}
    raise_on_failure(result)
    return result


def _build_all(jobs: list[Job], builders: BuildPool, show: str | None, timeout: float) -> Iterator[dict[str, Any]]:
    distinct = {
        (job.variant.name, str(job.tuning), skip_reason(job) or runner_of(job).build_id(job)): job for job in jobs
    }
    builds = {job: builders.submit(job, timeout) for job in distinct.values() if not skip_reason(job)}
    for job, build in builds.items():
        if not isinstance(build.result(), PointFailure):
            builds[job] = builders.inspect(job, timeout, show)
    for job in distinct.values():
        outcome = builds[job].result() if job in builds else {"objection": skip_reason(job)}
        point = {"variant": job.variant.name, "params": job.tuning, "device": describe_device(job.device.facts)}
        if isinstance(outcome, PointFailure):
            yield point | {"status": outcome.status, "message": str(outcome), "log": outcome.log}
        elif reason := outcome.pop("objection", None):
            yield point | {"status": "skipped", "message": reason, "log": ""} | outcome
        else:
            yield point | {"status": "ok", "options": runner_of(job).options(job)} | outcome


def show_compile(result: dict[str, Any]) -> str:
    return "\n\n".join(map(_show_build, result["points"]))


def _show_build(point: Any) -> str:
    outcome = ": ".join(filter(None, (point["status"], point.get("message"))))
    lines = [f"{describe_point(point)} on {point['device']}: {outcome}"]
    if resources := point.get("resources"):
        headings = [key.replace("_", " ") for key in resources[0]]
        rows = [[f"{one[key]:.0%}" if key == "occupancy" else one[key] for key in one] for one in resources]
        lines.append(format_table(headings, rows))
    return "\n".join(filter(None, [*lines, rest_of_log(point), point.get("ptx"), point.get("sass")]))
