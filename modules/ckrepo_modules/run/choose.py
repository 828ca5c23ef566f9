"""`choose`."""

from pathlib import Path
from typing import Any

from ckrepo import CkError, Target
from ckrepo.actions import OtherKeys
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.limits import skip_reason
from ckrepo_modules.run.executors import open_executors
from ckrepo_modules.run.flags import ProgramFlags, open_program, program_values
from ckrepo_modules.run.measure import plan_jobs
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.run.tuned import Tuning

_FROM_THE_CHOICE = ("point", "objective", "maximize", "value", "verified", "quick")


def choose(
    target: Target,
    *,
    path: Path | None = None,
    program: dict[str, Any] | None = None,
    variant: list[str] | None = None,
    dataset: list[str] | None = None,
    device: list[str] | None = None,
    cold_cache: bool = False,
    ranking: ObjectiveFlags,
    params: OtherKeys,
) -> dict[str, Any]:
    """Say which variant and configuration `run` would take, and where they come from. Nothing is measured.

    It takes the program's parameters as `run` does. Only a dataset's generator is executed.

    Args:
        path: A directory with a program.yaml, used in place of an entry.
        program: The program as a dict; for access().
        variant: Choose among the configurations of this variant.
        dataset: The dataset, for a program that reads one.
        device: The device, as for `run`.
        cold_cache: Take the choice that was made with cold caches, if there is one.
    """
    flags = ProgramFlags(path=path, program=program, variant=variant, dataset=dataset, device=device)
    opened = open_program(target, flags)
    sweep = Sweep(opened, flags, program_values(opened, params))
    if sweep.swept:
        raise CkError(f"{min(sweep.swept)} is a tunable, which `choose` picks; give only the problem's parameters")
    with open_executors(opened, flags) as executors:
        return answer_of(sweep, executors, ranking, cold_cache=cold_cache)


def answer_of(
    sweep: Sweep, executors: list[Executor], ranking: ObjectiveFlags, *, cold_cache: bool = False
) -> dict[str, Any]:
    answers, notes = [], dict[str, None]()
    for executor in executors:
        tuning = Tuning(sweep.program, executor.device, ranking, cold_cache=cold_cache)
        answers += [_answer(job, tuning) for job in plan_jobs(sweep, executor, tuning.choose)]
        notes |= tuning.notes
    return {"program": sweep.program.name, **answers[0], "choices": answers, "notes": list(notes)}


def _answer(job: Job, tuning: Tuning) -> dict[str, Any]:
    if reason := skip_reason(job):
        raise CkError(f"{job.variant.name} cannot run here: {reason}")
    answer = {
        "variant": job.variant.name,
        "params": job.params,
        "configuration": job.tuning,
        "device": job.device.name,
        "tuned": job in tuning.origins,
        "source": str(tuning.origins.get(job, "the program's default")),
    }
    if origin := tuning.origins.get(job):
        choice: Any = origin.choice
        answer |= {"experiment": origin.entry.cid, "measured_at": choice["problem"]}
        answer |= {key: choice[key] for key in _FROM_THE_CHOICE}
        if "rule" in choice:  # it was measured at many sizes, and perhaps not at this one
            answer |= {"measured_at": None, "point": None, "value": None, "loss": choice["rule"]["loss"]}
    return answer


def show_choose(result: dict[str, Any]) -> str:
    lines = []
    for answer in result["choices"]:
        words = [answer["variant"], *(f"{name}={value}" for name, value in answer["params"].items())]
        lines += [" ".join(words), f"  on {answer['device']}, from {answer['source']}"]
    return "\n".join([*lines, *result["notes"]])
