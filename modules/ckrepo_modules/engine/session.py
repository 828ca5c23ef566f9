"""The steps of measuring, as a worker process does them. The executor calls each with its own time limit."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ckrepo import CkError
from ckrepo_modules.common.user_code import UserCodeError
from ckrepo_modules.device.worker_main import cleanups
from ckrepo_modules.engine.idle_threads import wait_for_idle_threads
from ckrepo_modules.program.data.arrays import JobData, Store, dataset_contents
from ckrepo_modules.program.data.expected import expected_outputs
from ckrepo_modules.program.data.own_modules import leave_programs, own_modules
from ckrepo_modules.program.data.undeclared import stop_watching
from ckrepo_modules.program.description.model import Job, Problem, SourceChangedError
from ckrepo_modules.program.runner import PointFailure, Sample, Trial, Verdict, runner_of, runs_on_gpu


@dataclass
class _State:
    store: Store = field(default_factory=Store)
    problem: object = None
    jobs: dict[int, JobData] = field(default_factory=dict)
    trials: dict[int, Trial] = field(default_factory=dict)
    last_on_cores: str | None = None  # the runner that last timed on the host's cores
    ran_user_code: bool = False


_state = _State()


def _store_for(problem: Problem) -> Store:
    """Only one problem's arrays are held at a time."""
    if problem.key != _state.problem:
        _drop_problem()
        _state.problem = problem.key
    return _state.store


def dataset_facts(problem: Problem) -> dict[str, Any]:
    contents = dataset_contents(problem, _store_for(problem))
    return {name: value for name, value in contents.items() if not isinstance(value, np.ndarray)}


def build(job: Job) -> dict[str, Any]:
    return runner_of(job).build(job)


def admit(number: int, job: Job) -> str:
    """Take a job and build it, and say with which compiler."""
    # The jobs of a batch stay together, even if a second program adds a parameter to the problem.
    _state.jobs[number] = JobData(job, _state.store if _state.jobs else _store_for(job.problem))
    build(job)
    return runner_of(job).compiler(job)


def prepare(number: int) -> None:
    """Make the inputs and the reference. A failure here is the program's, not one point's."""
    data = _state.jobs[number]
    held = len(_state.store)
    with own_modules(data.job):
        expected_outputs(data)
    if len(_state.store) > held:
        _state.last_on_cores = None  # the reference has used them since
    _state.ran_user_code |= data.job.variant.runner not in ("opencl", "command")


def verify(number: int) -> Verdict:
    with own_modules(_state.jobs[number].job):
        return _start_and_verify(number)


def _start_and_verify(number: int) -> Verdict:
    data = _state.jobs[number]
    try:
        _state.trials[number] = runner_of(data.job).start(data.job, data)
        _switch_to(data.job)
        return _state.trials[number].verify()
    except (PointFailure, SourceChangedError):
        raise
    except UserCodeError as error:
        raise PointFailure("crashed", str(error), error.log) from error
    except CkError as error:
        raise PointFailure("launch_failed", str(error)) from error


def sample(number: int, warm_ups: int, count: int, cold_cache: bool) -> list[Sample]:
    job = _state.jobs[number].job
    with own_modules(job):
        _switch_to(job)
        return _state.trials[number].sample(warm_ups + count, cold_cache=cold_cache)[warm_ups:]


def check_repeats(number: int, seconds: float) -> None:
    with own_modules(_state.jobs[number].job):
        _state.trials[number].check_repeats(seconds)


def save_outputs(number: int, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savez(file, **_state.trials[number].outputs())


def drop_jobs() -> None:
    _state.jobs.clear()
    _state.trials.clear()


def _drop_problem() -> None:
    drop_jobs()
    _state.store.clear()


def step_aside() -> None:
    """Another process measures next, and needs the memory and the cores."""
    _drop_problem()
    if _state.last_on_cores:
        wait_for_idle_threads()


def _switch_to(job: Job) -> None:
    """Wait for another runner's threads. Work on a GPU neither leaves a pool spinning nor minds one."""
    if not runs_on_gpu(job) and job.variant.runner != _state.last_on_cores:
        wait_for_idle_threads()
        _state.last_on_cores = job.variant.runner


def _forget_everything() -> bool:
    """A Python variant may have changed the process in ways that cannot be seen."""
    _drop_problem()
    stop_watching()
    leave_programs()
    _state.problem = None
    return not _state.ran_user_code


cleanups.append(_forget_everything)
