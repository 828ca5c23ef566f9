"""`tune_kernel` and `run_kernel`. Their parameters are Kernel Tuner's, in its order."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ck_lite.kernel_tuner.arguments import Arguments
from ck_lite.kernel_tuner.kernel import Kernel
from ck_lite.kernel_tuner.results import ERROR, TIMINGS, Report, Result
from ck_lite.kernel_tuner.search import grid_from, search_from
from ck_lite.kernel_tuner.translation import VARIANT, Translation, find_device
from ckrepo import CkError
from ckrepo_modules.autotune.explorer import Explorer
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.autotune.live.pipeline import Pipeline
from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.autotune.space import Configuration, Space
from ckrepo_modules.engine.executor import LocalExecutor
from ckrepo_modules.engine.protocol import DEFAULT_TIMEOUT, Protocol
from ckrepo_modules.program.description.model import Job

_HOST_THREADS = 1024  # Kernel Tuner's limit on a block in C


def tune_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Sequence[Any] | None = None,
    atol: float = 1e-6,
    verify: Callable[..., Any] | None = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    *,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    iterations: int = 7,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    strategy: Any = None,
    strategy_options: Mapping[str, Any] | None = None,
    metrics: Mapping[str, Any] | None = None,
    parallel: Any = None,
    observers: Sequence[Any] | None = None,
    objective: str | None = None,
    objective_higher_is_better: bool | None = None,
    seed: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    **unsupported: Any,
) -> tuple[list[Result], dict[str, Any]]:
    """Build, verify and time a kernel's configurations. Returns `results` and `env`, as Kernel Tuner does.

    A configuration that is wrong, crashes or takes over `timeout` seconds gets `__error__` and `__message__`.
    Builds are always parallel. Raises CkError, also for a keyword that ck-lite lacks.
    """
    started = time.monotonic()
    _refuse(unsupported)
    if iterations < 1:
        raise CkError(f"'iterations' must be at least 1, not {iterations}")
    kernel = _kernel(locals())
    report = Report(metrics or {}, observers or (), objective or "time", objective_higher_is_better)
    protocol = Protocol(repetitions=iterations, timeout=timeout, observers=report.observers)
    found = find_device(kernel, device, platform)
    most = _HOST_THREADS if kernel.runner == "native" else found.facts["max_work_group_size"]
    space = Space({VARIANT: grid_from(tune_params, restrictions, kernel.block_names(tune_params), most)})
    if not space.size:
        raise CkError(f"no configuration meets the restrictions, with at most {most} threads in a block")
    search = search_from(strategy, strategy_options or {}, seed, space.size)
    show = (lambda text: None) if quiet else print
    show(f"Using: {found.name}" + f"\n{space.size:,} configurations, by the strategy {search.strategy}" * bool(verbose))
    finished = {}
    with _folder() as folder:
        given = Arguments(arguments, cmem_args or {}, folder, keeps_all=bool(verify))
        given.expect(answer, atol, verify)
        translation = Translation(kernel, given, found, folder)
        for configuration, result in _tune(translation, space, search, protocol, report, started):
            finished[configuration] = result
            show(report.line(tune_params, result))
    order = sorted(finished) if search.strategy == "exhaustive" else finished
    results = [finished[configuration] for configuration in order]
    best = min((result for result in results if ERROR not in result), key=report.cost, default=None)
    show(f"best performing configuration:\n{report.line(tune_params, best)}" if best else "no configuration worked")
    env = {"device_name": found.name, "iterations": iterations, "compiler_options": compiler_options}
    totals = {f"total_{name}": sum(result[name] for result in results) for name in TIMINGS}
    overhead = 1e3 * (time.monotonic() - started) - sum(totals.values())
    return results, env | totals | {"overhead_time": overhead, "best_config": best}


def run_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    *,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    **unsupported: Any,
) -> list[Any]:
    """Returns the arguments as one launch leaves them. The given ones do not change. Raises CkError."""
    _refuse(unsupported)
    kernel = _kernel(locals())
    found = find_device(kernel, device, platform)
    with _folder() as folder, LocalExecutor(found) as executor:
        given = Arguments(arguments, cmem_args or {}, folder, keeps_all=True)
        protocol = Protocol(timeout=timeout, save_outputs=folder / "outputs", cutoff_ms=1e-9)  # so it is not sampled
        measurement = Translation(kernel, given, found, folder).measure(params, executor, protocol)
        if measurement.status != "ok":
            raise CkError(f"{kernel_name} failed: {measurement.message}\n{measurement.log}".strip())
        if measurement.printed and not quiet:
            print(measurement.printed)
        with np.load(max((folder / "outputs").iterdir(), key=lambda file: file.stat().st_mtime_ns)) as outputs:
            return given.after_launch(outputs)


def _refuse(keywords: Mapping[str, Any]) -> None:
    if given := [name for name, value in keywords.items() if value is not None and value is not False]:
        raise CkError(f"ck-lite does not support the keyword {given[0]!r}; see docs/coming-from-kernel-tuner.md")


def _kernel(given: Mapping[str, Any]) -> Kernel:
    source = given["kernel_source"]
    return Kernel(
        given["kernel_name"],
        source if isinstance(source, list) else [source],
        given["problem_size"],
        [given[f"grid_div_{axis}"] for axis in "xyz"],
        given["lang"],
        given["smem_args"],
        given["compiler"],
        given["compiler_options"] or (),
        given["defines"],
        given["block_size_names"] or (),
    )


@contextmanager
def _folder() -> Iterator[Path]:
    """For the arrays, which are new in each run of a script and so would only fill the cache."""
    with TemporaryDirectory(prefix="ck-lite-") as name:
        yield Path(name)


def _tune(
    translation: Translation, space: Space, search: SearchFlags, protocol: Protocol, report: Report, started: float
) -> Iterator[tuple[Configuration, Result]]:
    """Unlike `autotune`, it gives each configuration all its repetitions, and holds no final."""
    explorer, deadline = Explorer(space, search, []), started + (search.budget or math.inf)
    waiting: dict[Job, Configuration] = {}
    choosing = 0.0

    def propose() -> Job | None:
        nonlocal choosing
        began, configuration = time.monotonic(), explorer.next()
        choosing += time.monotonic() - began
        if configuration is None:
            return None
        waiting[job := translation.job(space.params(configuration))] = configuration
        return job

    with LocalExecutor(translation.device) as executor:
        first = translation.job(space.params(next(iter(space))))
        task = Task(first.program, first.problem, executor, space, [])
        pipeline = Pipeline(task, protocol.timeout, blind=explorer.blind, evaluations=search.evaluations)
        while (asked := time.monotonic()) < deadline and (batches := pipeline.batches(propose, deadline)):
            ready, params = time.monotonic(), space.params(configuration := waiting.pop(batches[0][0]))
            measurement = translation.measure(params, executor, protocol)
            timings = {"compile_time": ready - asked - choosing, "strategy_time": choosing}
            result = report.result(params, measurement, timings | {"framework_time": time.monotonic() - ready})
            explorer.tell(configuration, report.cost(result))
            choosing = 0.0
            yield configuration, result
        pipeline.stop(for_good=True)
