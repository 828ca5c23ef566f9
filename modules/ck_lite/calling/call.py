"""A call that is ready: one job, built for one library's arrays of given shapes."""

import math
from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any

from ck_lite.calling.adapters import Adapter, Array, Form
from ck_lite.calling.data import CallData, UncallableError, callers_arrays
from ck_lite.calling.staging import Staging
from ckrepo import CkError
from ckrepo_modules.device.backend import find_backend
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.description.schema import Array as Declared
from ckrepo_modules.program.runner import Launcher, backend_of, runner_of


def can_be_left_out(array: Declared) -> bool:
    """True of an output, unless it is also an input."""
    return array.output and array.is_filled and not array.is_random


class Call:
    """Making one checks all that the arrays' forms can show. Running it checks only where they lie."""

    def __init__(self, data: CallData, adapter: Adapter, forms: Mapping[str, Form], source: str) -> None:
        self.job = job = data.job
        self.source = source  # of its configuration
        runner, arrays = runner_of(job), job.variant.arrays
        for name, form in forms.items():
            _check_form(name, form, adapter, data)
        with find_backend(backend := backend_of(job)).entered(job.device):
            if not (launch := runner.launcher(job, data)):
                raise UncallableError(f"the runner {job.variant.runner} does not support calls from an application")
            self._buffer, self._alignment = adapter.buffer, adapter.alignment
            if backend != adapter.backend:
                staging = Staging(job)
                self._launch = staging.around(_with_own_arrays(launch, data, staging, _as_it_is))
            else:
                if runner.library == adapter.name:
                    self._buffer, self._alignment = _as_it_is, 1
                self._launch = _with_own_arrays(launch, data, adapter, self._buffer)
        self._adapter, self._given, self._outputs = adapter, list(forms), data.outputs
        plain = JobData(job, data.store)
        self._missing = [(name, _maker(name, plain, adapter)) for name in data.outputs if name not in forms]
        sizes = {name: math.prod(form.shape) * data.layout(name)[1].itemsize for name, form in forms.items()}
        self._apart = [
            (one, sizes[one], other, sizes[other])
            for one, other in combinations(forms, 2)
            if arrays[one].output or arrays[other].output
        ]

    def run(self, arguments: dict[str, Array]) -> Any:
        adapter, buffer, addresses, buffers = self._adapter, self._buffer, {}, {}
        for name in self._given:
            array = arguments[name]
            addresses[name] = address = adapter.address(array)
            if address % self._alignment:
                raise CkError(f"{name} must start at a multiple of {adapter.alignment} bytes; pass a copy of it")
            buffers[name] = buffer(array)
        for one, size, other, other_size in self._apart:
            if -size < addresses[one] - addresses[other] < other_size:
                raise CkError(f"{one} and {other} overlap in memory, and the kernel writes one of them")
        queue = adapter.queue(arguments)
        for name, make in self._missing:
            arguments[name] = array = make()
            buffers[name] = buffer(array)
        self._launch(buffers, queue)
        adapter.note_work(queue, arguments)
        if len(outputs := self._outputs) == 1:
            return arguments[outputs[0]]
        return {name: arguments[name] for name in outputs}


def _as_it_is(array: Array) -> Array:
    return array


def _check_form(name: str, form: Form, adapter: Adapter, data: CallData) -> None:
    shape, dtype = data.layout(name)
    if (given := adapter.type_name(form.dtype)) != dtype.name:
        raise CkError(f"{name} must have the type {dtype}, not {given}")
    if tuple(form.shape) != shape:
        declared = data.job.variant.arrays[name].shape
        wanted = f"[{', '.join(map(str, declared))}], which is {list(shape)} here" if declared else list(shape)
        raise CkError(f"{name} must have the shape {wanted}, but it has {list(form.shape)}")
    if not form.is_plain:
        raise CkError(f"{name} must be contiguous, aligned and in row-major order; use {adapter.remedy}")
    if data.job.variant.arrays[name].output and not form.is_writable:
        raise CkError(f"{name} is an output, but it is read-only")


def _maker(name: str, data: JobData, memory: Adapter | Staging) -> Callable[[], Array]:
    """What gives a written array as a launch must find it."""
    if data.job.variant.arrays[name].has_data:
        return memory.copier(data[name])
    return memory.allocator(*data.layout(name))


def _with_own_arrays(
    launch: Launcher, data: CallData, memory: Adapter | Staging, buffer: Callable[[Array], Any]
) -> Launcher:
    """Constants are uploaded once. Work space is new in each call, so that calls on two streams share none."""
    theirs = callers_arrays(data.job.program)
    own = {name: array for name, array in data.job.variant.arrays.items() if name not in theirs}
    if not own:
        return launch
    constants = {name: memory.upload(data[name]) for name, array in own.items() if not array.is_written}
    makers = [(name, _maker(name, data, memory)) for name, array in own.items() if array.is_written]

    def with_own(buffers: dict[str, Any], queue: Any) -> None:
        held = constants | {name: make() for name, make in makers}
        for name, array in held.items():
            buffers[name] = buffer(array)
        launch(buffers, queue)

    return with_own
