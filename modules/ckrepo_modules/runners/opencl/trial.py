"""Launches a job's kernels."""

import math
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import pyopencl as cl

from ckrepo.errors import suggest
from ckrepo_modules.backends.opencl.binaries import Built
from ckrepo_modules.backends.opencl.devices import first_line, open_queue
from ckrepo_modules.common.expressions import evaluate
from ckrepo_modules.engine.trial import BufferTrial
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.runner import Job, PointFailure, Verdict
from ckrepo_modules.runners.kernels.arguments import LOCAL, NULL, Argument, value_of
from ckrepo_modules.runners.opencl.macros import Macros, macros_of
from ckrepo_modules.runners.opencl.settings import Launch, local_memory_objection, work_group_objection
from ckrepo_modules.runners.opencl.signature import Signatures

_NVIDIA_OWN_BYTES = 128  # its driver reports a few bytes of local memory more, which do not count against the limit
_INFO = cl.kernel_work_group_info
_binding = threading.Lock()  # a kernel holds its arguments until it is queued, and jobs share kernels


class _Step(NamedTuple):
    name: str
    kernel: Any
    arguments: list[Any]  # an array stands as its name, since its buffer can be replaced between calls
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    constants: list[str]  # the arrays that it takes as __constant


@lru_cache(maxsize=16)
def _kernel(program: Any, name: str, place: int) -> Any:
    """Making one is slow. Jobs can share it, since each sets the arguments before its launches."""
    return cl.Kernel(program, name)


class OpenClTrial(BufferTrial):
    def __init__(self, job: Job, data: JobData, builds: Mapping[Macros, Built]) -> None:
        super().__init__(data)
        self.queue = open_queue(job.device)
        names = data.names_and_lengths
        launches = [launch for launch in job.variant.settings.launches if evaluate(launch.when, names)]
        built = [(launch, builds[macros_of(job, launch)]) for launch in launches]
        steps = [self._plan(launch, one, names, place) for place, (launch, one) in enumerate(built)]
        self._signatures = Signatures(data, ((launch, one.parameters.get(launch.kernel, [])) for launch, one in built))
        self._regions: list[Any] = []
        if reason := self._signatures.objection():
            raise PointFailure("launch_failed", reason)
        self.steps = [step for step in steps if 0 not in step.global_size]  # OpenCL 1.2 refuses an empty launch
        if not self.steps:
            raise PointFailure("launch_failed", "no kernel runs: each 'global' size is 0, or each 'when' is false")
        passed = [item for step in self.steps for item in step.arguments if isinstance(item, str)]
        self.used = list(dict.fromkeys([*passed, *data.outputs]))
        self.commands = len(self.steps)

    def _plan(self, launch: Launch, built: Built, names: Mapping[str, Any], place: int) -> _Step:
        job, available = self.job, built.program.kernel_names.split(";")
        if launch.kernel not in available:
            raise PointFailure(
                "build_failed", f"the source has no kernel {launch.kernel!r}{suggest(launch.kernel, available)}"
            )
        kernel = _kernel(built.program, launch.kernel, place)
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
        parameters = zip(built.parameters.get(launch.kernel, ()), arguments, strict=False)
        constants = [
            item for parameter, item in parameters if parameter.is_in_constant_memory and isinstance(item, str)
        ]
        return _Step(launch.kernel, kernel, arguments, global_size, local_size, constants)

    def _argument(self, argument: Argument, names: Mapping[str, Any]) -> Any:
        kind, formula = argument
        if kind is None:
            return formula
        if kind == LOCAL:
            return cl.LocalMemory(max(1, self.job.size(formula, names)))
        return None if kind == NULL else value_of(self.job, argument, names).tobytes()

    def verify(self) -> Verdict:
        try:
            verdict = super().verify()
        except PointFailure as failure:
            if failure.status == "wrong_result" and (doubt := self._signatures.misfit(strictly=True)):
                raise PointFailure(failure.status, f"{doubt}; {failure}", failure.log, failure.fatal) from failure
            raise
        verdict.metrics["kernel_work_group_size"] = self._work_group_limit(self.steps[-1])
        return verdict

    def bind(self) -> None:
        self._regions.clear()
        for step in self.steps:
            self._bind(step, self.buffers, self._without_guards(step))

    def launch(self) -> list[tuple[str, Any]]:
        return [(f"{self.job.variant.name}:{step.name}", self._enqueue(step, self.queue)) for step in self.steps]

    def launch_on(self, buffers: dict[str, Any], queue: Any) -> None:
        with _binding:
            for step in self.steps:
                self._bind(step, buffers, {})
                self._enqueue(step, queue or self.queue)

    def _bind(self, step: _Step, buffers: Any, unguarded: dict[str, Any]) -> None:
        for index, argument in enumerate(step.arguments):
            value = unguarded.get(argument) or buffers[argument] if isinstance(argument, str) else argument
            try:
                step.kernel.set_arg(index, value)
            except cl.Error as error:
                problem = (
                    f"argument {index + 1} of {step.name} has another type than 'args' gives ({first_line(error)})"
                )
                raise PointFailure("launch_failed", problem) from error

    def _without_guards(self, step: _Step) -> dict[str, Any]:
        """Drivers count a buffer's guard zone against constant memory. Where that matters, they get only the array."""
        padded = sum(self.buffers[name].size for name in step.constants)
        if not padded or padded <= self.queue.device.max_constant_buffer_size:
            return {}
        regions = {name: self.buffers[name].get_sub_region(0, self.buffers.size(name) or 1) for name in step.constants}
        self._regions += regions.values()  # a kernel does not keep its arguments alive
        return regions

    def _enqueue(self, step: _Step, queue: Any) -> Any:
        try:
            return cl.enqueue_nd_range_kernel(queue, step.kernel, step.global_size, step.local_size)
        except cl.Error as error:
            # Asked only now, since NVIDIA's driver reports 256 for kernels that run with more.
            items, limit = math.prod(step.local_size or ()), self._work_group_limit(step)
            uneven = any(whole % part for whole, part in zip(step.global_size, step.local_size or (), strict=False))
            if items > limit and not uneven:
                raise PointFailure(
                    "skipped", f"a work-group of {items} items is beyond this kernel's limit of {limit}"
                ) from error
            constant, most = sum(map(self.buffers.size, step.constants)), self.queue.device.max_constant_buffer_size
            if constant > most and not uneven:
                raise PointFailure(
                    "skipped", f"{constant:,} bytes of constant memory are beyond the device's limit of {most:,}"
                ) from error
            cause = "each global size must be a multiple of the local one" if uneven else first_line(error)
            raise PointFailure(
                "launch_failed", f"{step.name} with {_sizes(step.global_size, step.local_size)}: {cause}"
            ) from error

    def _work_group_limit(self, step: _Step) -> int:
        return int(step.kernel.get_work_group_info(_INFO.WORK_GROUP_SIZE, self.queue.device))


def _sizes(global_size: tuple[int, ...], local_size: tuple[int, ...] | None) -> str:
    return f"global {list(global_size)}" + (f", local {list(local_size)}" if local_size else "")
