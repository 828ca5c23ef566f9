"""`autotune program:P`."""

from typing import Any

from ckrepo import CkError, Target
from ckrepo.actions import OtherKeys
from ckrepo_modules.autotune.constraints import ConstrainedGrid
from ckrepo_modules.autotune.flags import CompilerFlags, SearchFlags, WorkloadFlags
from ckrepo_modules.autotune.live.searches import tune_program
from ckrepo_modules.autotune.setup import Setup
from ckrepo_modules.autotune.t1 import read_t1
from ckrepo_modules.engine.run_record import RecordFlags
from ckrepo_modules.run.flags import ObserverFlags, ProgramFlags, open_program, program_values


def autotune(
    target: Target,
    *,
    flags: ProgramFlags,
    search: SearchFlags,
    workload: WorkloadFlags,
    compiler: CompilerFlags,
    observing: ObserverFlags,
    recording: RecordFlags,
    params: OtherKeys,
) -> dict[str, Any]:
    """Search for a program's best configuration. This executes the entry's code.

    Points go to the experiment named after the program, unless --record names another or is none. A rerun resumes
    from them, and the program's points from other devices and sizes guide the search. With no limit it takes about
    a minute for each problem. A parameter's flag sets the problem; a tunable's, such as --V=2,4, narrows the space.
    """
    if search.space and not (target.name or flags.path or flags.program or params):
        grid = ConstrainedGrid(*read_t1(search.space))
        return {"space_size": grid.size, "exact": grid.size == grid.listed, "variants": {}, "best": None, "points": []}
    program = open_program(target, flags)
    setup, given = Setup(program, flags, search, observing.names, recording), program_values(program, params)
    if compiler.compiler_flags or compiler.flag_space:
        from ckrepo_modules.autotune.compiler.tuning import tune_flags

        if workload.given:
            raise CkError("--compiler-flags makes no rule for many shapes: drop --plan, --cases and --keep")
        return tune_flags(setup, compiler, given)
    return tune_program(setup, workload, given)
