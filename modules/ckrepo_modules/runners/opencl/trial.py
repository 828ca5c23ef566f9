"""Launches a job's kernels and reads their profiling events."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from ckrepo import timer
from ckrepo.errors import suggest
from ckrepo.timers import active_timers
from ckrepo_modules.common.expressions import evaluate
from ckrepo_modules.device.opencl import first_line
from ckrepo_modules.program.data.arrays import JobData, Values
from ckrepo_modules.program.data.comparison import Fetch, judge, judge_on_poison
from ckrepo_modules.program.data.poison import Poison, poison_byte
from ckrepo_modules.program.runner import Job, PointFailure, Sample, Trial, Verdict
from ckrepo_modules.runners.opencl import checks
from ckrepo_modules.runners.opencl.buffers import Buffers, Restoration
from ckrepo_modules.runners.opencl.build import Built
from ckrepo_modules.runners.opencl.settings import LOCAL, Argument, Launch, local_memory_objection, work_group_objection
from ckrepo_modules.runners.opencl.signature import Signatures

_MOST_QUEUED = 96  # commands held back at once; a driver's queue blocks when it is full
_MOST_RECHECKS = 32
_RECHECKED_BYTES = 1 << 20  # a race seldom spares every element of a large output
_NVIDIA_OWN_BYTES = 128  # its driver reports a few bytes of local memory more, which do not count against the limit
_INFO = cl.kernel_work_group_info


class _Step(NamedTuple):
    name: str
    kernel: Any
    arguments: list[Any]  # an array stands as its name, since its buffer can be replaced between calls
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None


class OpenClTrial(Trial):
    def __init__(self, job: Job, data: JobData, built: Built) -> None:
        self.job, self.data = job, data
        self.buffers = Buffers(data)
        self.queue = self.buffers.queue
        self._launch_seconds = 0.0  # of the latest repetition
        names = data.names_and_lengths
        launches = [launch for launch in job.variant.settings.launches if evaluate(launch.when, names)]
        steps = [self._plan(launch, built.program, names) for launch in launches]
        self._signatures = Signatures(data, launches, built.parameters)
        if reason := self._signatures.objection():
            raise PointFailure("launch_failed", reason)
        self.steps = [step for step in steps if 0 not in step.global_size]  # OpenCL 1.2 refuses an empty launch
        if not self.steps:
            raise PointFailure("launch_failed", "no kernel runs: each 'global' size is 0, or each 'when' is false")
        passed = [item for step in self.steps for item in step.arguments if isinstance(item, str)]
        self.used = list(dict.fromkeys([*passed, *data.outputs]))

    def _plan(self, launch: Launch, program: Any, names: Mapping[str, Any]) -> _Step:
        job, available = self.job, program.kernel_names.split(";")
        if launch.kernel not in available:
            raise PointFailure(
                "build_failed", f"the source has no kernel {launch.kernel!r}{suggest(launch.kernel, available)}"
            )
        kernel = cl.Kernel(program, launch.kernel)
        if kernel.num_args != len(launch.arguments):
            raise PointFailure(
                "launch_failed",
                f"{launch.kernel} takes {kernel.num_args} arguments, but 'args' lists {len(launch.arguments)}",
            )
        global_size = tuple(job.size(side, names) for side in launch.global_size)
        local_size = tuple(job.size(side, names) for side in launch.local_size) if launch.local_size else None
        if min(global_size) < 0 or max(global_size) >= 2**63 or min(local_size or (1,)) < 1:
            raise PointFailure("launch_failed", f"{launch.kernel} cannot run with {_sizes(global_size, local_size)}")
        arguments = [self._argument(argument, names) for argument in launch.arguments]
        local_bytes = sum(item.size for item in arguments if isinstance(item, cl.LocalMemory))
        if not job.variant.settings.rewrite_binary:  # a rewritten binary is not held to the driver's limit
            local_bytes += kernel.get_work_group_info(_INFO.LOCAL_MEM_SIZE, self.queue.device)
            local_bytes -= _NVIDIA_OWN_BYTES if job.device.facts["compute_capability"] else 0
        if reason := work_group_objection(job, local_size or ()) or local_memory_objection(job, local_bytes):
            raise PointFailure("skipped", reason)
        return _Step(launch.kernel, kernel, arguments, global_size, local_size)

    def _argument(self, argument: Argument, names: Mapping[str, Any]) -> Any:
        kind, formula = argument
        if kind is None:
            return formula
        if kind == LOCAL:
            return cl.LocalMemory(max(1, self.job.size(formula, names)))
        dtype = np.dtype(self.job.type_named(kind))
        value = self.job.size(formula, names) if dtype.kind in "iu" else evaluate(formula, names)
        try:
            return dtype.type(value)
        except (OverflowError, ValueError, TypeError) as error:
            raise PointFailure("launch_failed", f"{formula} is {value!r}, which {dtype} cannot hold") from error

    def verify(self) -> Verdict:
        try:
            with _device_errors():
                verdict = judge_on_poison(self.data, self._run_guarded, self._screen)
        except PointFailure as failure:
            if failure.status == "wrong_result" and (doubt := self._signatures.misfit(strictly=True)):
                raise PointFailure(failure.status, f"{failure}; {doubt}", failure.log, failure.fatal) from failure
            raise
        verdict.metrics["kernel_work_group_size"] = self._work_group_limit(self.steps[-1])
        return verdict

    def _run_guarded(self, poison: Poison) -> tuple[Sample, Fetch]:
        sample = self._run_on(poison)
        with timer("verify"):
            self.buffers.check_intact(self.used)
        return sample, self.buffers.fetch

    def check_repeats(self, seconds: float) -> None:
        """Launch as the timed repetitions do, with the work space as the last launch left it."""
        has_state = any(self.job.variant.arrays[name].scratch for name in self.used)
        if self._launch_seconds > seconds and not has_state:
            return
        size = sum(map(self.buffers.size, self.data.outputs))
        deadline, passed = time.monotonic() + seconds, None
        with _device_errors(), timer("verify"):
            restorations = self._get_set()
            self.buffers.poison(self.data.outputs, poison_byte)
            for _ in range(count := max(1, min(_MOST_RECHECKS, _RECHECKED_BYTES // max(size, 1)))):
                self._restore(restorations)
                for step in self.steps:
                    self._enqueue(step)
                content = [self.buffers.fetch(name).tobytes() for name in self.data.outputs if count > 1]
                if content != passed:
                    self._judge_again()
                    passed = content
                if time.monotonic() + self._launch_seconds > deadline:
                    return

    def _judge_again(self) -> None:
        try:
            judge(self.data, {}, self.buffers.fetch, self._screen)
        except PointFailure as failure:
            cause = "a data race, or something left by the launch before"
            raise PointFailure("wrong_result", f"right at first, but not again ({cause}): {failure}") from failure

    def _screen(self, name: str, expected: Any) -> Any:
        return checks.screen(self.job.device, self.data.store, self.buffers[name], self.data.layout(name)[1], expected)

    def outputs(self) -> dict[str, Values]:
        with _device_errors():
            self._run_on(poison_byte)
            return {name: self.buffers.fetch(name) for name in self.data.outputs}

    def _run_on(self, poison: Poison) -> Sample:
        with timer("verify"):
            self.buffers.poison(self.used, poison)
        return self.sample(1, cold_cache=False)[0]

    def sample(self, count: int, *, cold_cache: bool) -> list[Sample]:
        with _device_errors():
            restorations = self._get_set()
            ballast = self.buffers.ballast() if cold_cache else None
            burst = max(1, _MOST_QUEUED // (len(self.steps) + len(restorations) + cold_cache))
            with timer("launch"):
                bursts = [
                    self._burst(min(burst, count - done), restorations, ballast) for done in range(0, count, burst)
                ]
        self._launch_seconds = bursts[-1][-1]["time_ms"] / 1e3
        return [sample for samples in bursts for sample in samples]

    def _get_set(self) -> list[Restoration]:
        for step in self.steps:
            self._bind(step)
        return self.buffers.restorations()

    def _bind(self, step: _Step) -> None:
        for index, argument in enumerate(step.arguments):
            value = self.buffers[argument] if isinstance(argument, str) else argument
            try:
                step.kernel.set_arg(index, value)
            except cl.Error as error:
                problem = (
                    f"argument {index + 1} of {step.name} has another type than 'args' gives ({first_line(error)})"
                )
                raise PointFailure("launch_failed", problem) from error

    def _burst(self, count: int, restorations: list[Restoration], ballast: Any) -> list[Sample]:
        started = time.perf_counter()
        repetitions, held = [], []
        with checks.held_back(self.job.device, count * (len(self.steps) + len(restorations) + bool(ballast))):
            for _ in range(count):
                self._restore(restorations)
                if ballast:
                    held.append(checks.start_checksum(self.job.device, ballast))
                repetitions.append([self._enqueue(step) for step in self.steps])
        spans = [[(event.profile.start, event.profile.end) for event in events] for events in repetitions]
        elapsed = time.perf_counter() - started
        for step, column in zip(self.steps, zip(*spans, strict=True), strict=True):
            seconds = min(elapsed, sum(end - start for start, end in column) / 1e9)
            active_timers().add(f"kernel {self.job.variant.name}:{step.name}", seconds, count)
        return [{"time_ms": (span[-1][1] - span[0][0]) / 1e6} for span in spans]

    def _restore(self, restorations: list[Restoration]) -> None:
        for buffer, original, size in restorations:
            cl.enqueue_copy(self.queue, buffer, original, byte_count=size)

    def _enqueue(self, step: _Step) -> Any:
        try:
            return cl.enqueue_nd_range_kernel(self.queue, step.kernel, step.global_size, step.local_size)
        except cl.Error as error:
            # Asked only now, since NVIDIA's driver reports 256 for kernels that run with more.
            items, limit = math.prod(step.local_size or ()), self._work_group_limit(step)
            uneven = any(whole % part for whole, part in zip(step.global_size, step.local_size or (), strict=False))
            if items > limit and not uneven:
                raise PointFailure(
                    "skipped", f"a work-group of {items} items is beyond this kernel's limit of {limit}"
                ) from error
            cause = "each global size must be a multiple of the local one" if uneven else first_line(error)
            raise PointFailure(
                "launch_failed", f"{step.name} with {_sizes(step.global_size, step.local_size)}: {cause}"
            ) from error

    def _work_group_limit(self, step: _Step) -> int:
        return int(step.kernel.get_work_group_info(_INFO.WORK_GROUP_SIZE, self.queue.device))


def _sizes(global_size: tuple[int, ...], local_size: tuple[int, ...] | None) -> str:
    return f"global {list(global_size)}" + (f", local {list(local_size)}" if local_size else "")


@contextmanager
def _device_errors() -> Iterator[None]:
    """A GPU reports a kernel's bad access as an error in a later call, and its context is dead from then on."""
    try:
        yield
    except cl.Error as error:
        if error.code in (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY):
            raise PointFailure("launch_failed", f"out of memory: {first_line(error)}", fatal=True) from error
        raise PointFailure("crashed", f"the device failed: {first_line(error)}", fatal=True) from error
