"""Checks what is asked, and gives each problem its share of the budget."""

import math
import time

from ckrepo import CkError
from ckrepo.actions import OtherKeys
from ckrepo.errors import VerdictError
from ckrepo_modules.autotune.compiler.space import find_space
from ckrepo_modules.autotune.compiler.task import FlagTask, Result
from ckrepo_modules.autotune.flags import USUAL_SECONDS, CompilerFlags, SearchFlags
from ckrepo_modules.autotune.setup import Setup
from ckrepo_modules.ck.compilers import described_flags
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.program.description.compiler_flags import FLAGS, USUAL_LEVEL
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.runner import runner_of, taking_flags
from ckrepo_modules.run.executors import open_executors
from ckrepo_modules.run.measure import plan_jobs
from ckrepo_modules.run.result import describe_run
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.verdict.judge import BROKEN_CODE


def tune_flags(setup: Setup, compiler: CompilerFlags, params: OtherKeys) -> Result:
    program, flags, search = setup.program, setup.flags, setup.search
    if flags.cluster or search.space or search.warm_start or search.strategy != SearchFlags.strategy:
        raise CkError("--compiler-flags has a search of its own: drop --cluster, --space, --warm-start and --strategy")
    fixed = str(params.get(FLAGS, ""))
    if any(word.startswith("-O") for word in fixed.split()):
        raise CkError("--flags are added to every set that --compiler-flags tries, so leave out the -O level")
    listed = described_flags(compiler.flag_space) if compiler.flag_space else None
    if not any(FLAGS in variant.tune for variant in taking_flags(program, [FLAGS]).variants.values()):
        raise _no_compiler(program.name)
    sweep = Sweep(program, flags, OtherKeys({**params, FLAGS: USUAL_LEVEL}, params.flags))
    with open_executors(sweep.program, flags) as executors:
        work = [(job, executor) for executor in executors for job in plan_jobs(sweep, executor)]
        spaces = [find_space(_compiler_of(job), listed) for job, _ in work]
        if search.dry_run:
            return {"compiler_flags": None, "space_size": spaces[0].size, "options": spaces[0].options, "points": []}
        searches = []
        with RunRecord("autotune", setup.recording, [FLAGS]) as record:
            for done, ((job, executor), space) in enumerate(zip(work, spaces, strict=True)):
                left = search.budget and (setup.started + search.budget - time.monotonic()) / (len(work) - done)
                task = FlagTask(
                    job, fixed, executor, setup.tuning(executor.device), setup.protocol, record, given=params
                )
                seconds = left or (USUAL_SECONDS if search.unbounded else math.inf)
                searches.append(task.run(space, search, setup.front, seconds))
    points = [point for one in searches for point in one.pop("points")]
    result = searches[0] | describe_run(program, executors, points, record) | {"searches": searches}
    if failed := [one["default"] for one in searches if not one["best"]]:
        message = f"nothing was searched, as {USUAL_LEVEL} gives {failed[0]['status']}: {failed[0].get('message', '')}"
        raise VerdictError(message, code=BROKEN_CODE, result=result)
    return result


def _compiler_of(job: Job) -> list[str]:
    if not (FLAGS in job.tuning and (compiler := runner_of(job).flag_compiler(job))):
        raise _no_compiler(f"the variant {job.variant.name}")
    return compiler


def _no_compiler(subject: str) -> CkError:
    advice = f"if a script or make runs one, add the tunable `{FLAGS}: [-O3]`, and pass {{{FLAGS}}} on"
    return CkError(f"{subject} is not built with GCC or Clang; {advice}")
