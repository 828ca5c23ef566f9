"""Launches a job's CUDA kernels."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ckrepo import timer
from ckrepo_modules.backends.cuda.architectures import STATIC_SHARED_BYTES
from ckrepo_modules.backends.cuda.binary import Binary
from ckrepo_modules.backends.cuda.driver import DriverError, call, cu
from ckrepo_modules.backends.cuda.launch import Launch, Module
from ckrepo_modules.common.expressions import evaluate
from ckrepo_modules.engine.trial import BufferTrial
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.dtypes import Values
from ckrepo_modules.program.runner import PointFailure, Verdict
from ckrepo_modules.runners.cuda import settings
from ckrepo_modules.runners.cuda.arguments import check_sizes, pack, parameter_sizes
from ckrepo_modules.runners.cuda.inspection import resources_of
from ckrepo_modules.runners.cuda.job import kernel_name, shared_memory_objection
from ckrepo_modules.runners.kernels.arguments import Argument

_MOST_BLOCKS = (2**31 - 1, 65535, 65535)
_VARIABLE = re.compile(r"^(\.\w+ )?\.global ", re.MULTILINE)  # in which a kernel could keep something
_ATTRIBUTE = cu.CUfunction_attribute


class _Step(NamedTuple):
    name: str
    function: Any
    grid: list[int]
    block: list[int]
    shared: int
    arguments: list[settings.Value]
    sizes: list[int] | None  # of the kernel's parameters


class CudaTrial(BufferTrial):
    def __init__(
        self, data: JobData, binary: Binary, launches: list[settings.Launch], constants: dict[str, str]
    ) -> None:
        super().__init__(data)
        self._binary, self._names = binary, data.names_and_lengths
        self._described, self.constants, self.work_space = launches, constants, list[Any]()
        with self.context.errors(), timer("load binary"):
            try:
                self._module = Module(binary.cubin)
            except DriverError as error:
                raise PointFailure("build_failed", f"the driver refused the binary: {error}", fatal=True) from error
            steps = [self._plan(launch) for launch in launches if evaluate(launch.when, self._names)]
        self.steps = [step for step in steps if 0 not in step.grid]
        if not self.steps:
            raise PointFailure("launch_failed", "no kernel runs: each 'grid' is empty, or each 'when' is false")
        passed = (name for step in self.steps for name in arrays_in(step.arguments))
        self.used = list(dict.fromkeys([*passed, *constants.values(), *data.outputs]))
        self.commands = len(self.steps)
        self.timer_name = f"kernel {self.job.variant.name}:{'+'.join(dict.fromkeys(step.name for step in self.steps))}"

    def _plan(self, launch: settings.Launch) -> _Step:
        job, name = self.job, kernel_name(self.job, launch)
        function = call(cu.cuModuleGetFunction(self._module.handle, self._binary.symbols[name].encode()))
        grid, block = ([job.size(side, self._names) for side in sides] for sides in (launch.grid, launch.block))
        if min(block) < 1 or not all(0 <= side <= most for side, most in zip(grid, _MOST_BLOCKS, strict=False)):
            raise PointFailure("launch_failed", f"{name} cannot run with grid {grid}, block {block}")
        most_threads = call(cu.cuFuncGetAttribute(_ATTRIBUTE.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function))
        if math.prod(block) > most_threads:
            raise PointFailure(
                "skipped", f"a block of {math.prod(block)} threads is beyond this kernel's limit of {most_threads}"
            )
        shared = job.size(launch.shared_memory)
        total = shared + call(cu.cuFuncGetAttribute(_ATTRIBUTE.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function))
        if reason := shared_memory_objection(job, total):
            raise PointFailure("skipped", reason)
        if total > STATIC_SHARED_BYTES:  # a kernel must ask for more, once for its largest launch
            allowed = _ATTRIBUTE.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call(cu.cuFuncSetAttribute(function, allowed, max(shared, call(cu.cuFuncGetAttribute(allowed, function)))))
        sizes = parameter_sizes(self._binary.ptx, self._binary.symbols[name])
        return _Step(name, function, grid, block, shared, launch.arguments, sizes)

    def bind(self) -> None:
        buffers = {name: self.buffers[name] for name in self.used}
        self._launches = self.packed(buffers)
        self.fill_constants(buffers, 0)

    def packed(self, buffers: Mapping[str, Any]) -> list[Launch]:
        launches, self.work_space = [], []
        for step in self.steps:
            values = [self.pack(argument, buffers) for argument in step.arguments]
            check_sizes(step.name, step.sizes, values)
            launches.append(Launch(step.function, step.grid, step.block, step.shared, values))
        return launches

    def fill_constants(self, buffers: Mapping[str, Any], stream: int) -> None:
        for symbol, name in self.constants.items():
            address, room = call(cu.cuModuleGetGlobal(self._module.handle, self._binary.symbols[f"&{symbol}"].encode()))
            if (size := self.buffers.size(name)) > room:
                raise PointFailure("launch_failed", f"the array {name} has {size:,} bytes, but {symbol} only {room:,}")
            call(cu.cuMemcpyDtoDAsync(address, int(buffers[name]), size, stream))

    def pack(self, argument: settings.Value, buffers: Mapping[str, Any]) -> Values:
        def address(pointer: Argument) -> int:
            if pointer.kind is None:
                return int(buffers[pointer.value])
            self.work_space.append(self.context.allocate(self.job.size(pointer.value, self._names)))
            return int(self.work_space[-1].address)

        return pack(self.job, argument, self._names, address)[0]

    def launch(self) -> None:
        for launch in self._launches:
            launch()

    def follows_inputs(self, data: JobData) -> bool:
        return not _VARIABLE.search(self._binary.ptx) and super().follows_inputs(data)

    def verify(self) -> Verdict:
        verdict = super().verify()
        rows = resources_of(self.job, self._binary, self._described)
        for metric, worst in (
            {"registers": max, "spill_bytes": max, "shared_bytes": max, "occupancy": min}.items() if rows else ()
        ):
            verdict.metrics[metric] = worst(row[metric] for row in rows)
        return verdict


def arrays_in(arguments: Sequence[settings.Value]) -> Iterator[str]:
    for argument in arguments:
        if isinstance(argument, list):
            yield from arrays_in(argument)
        elif argument.kind is None:
            yield argument.value
