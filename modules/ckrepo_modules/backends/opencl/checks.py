"""Checks large arrays on the device, where reading them back would cost more than the kernel."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from ckrepo_modules.backends.opencl.binaries import build_cached
from ckrepo_modules.backends.opencl.variables import driver_variables
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.device.description import Device
from ckrepo_modules.program.data.arrays import Store, Values
from ckrepo_modules.program.data.elements import Errors
from ckrepo_modules.program.data.expected import Expected

_GROUP = 64
_EACH = 128
_IDLE_TURNS = 4000  # about 25 µs on a 2 GHz GPU; NVIDIA's driver takes 15 to submit a launch
# A CPU device's memory is the host's, so there only the threads gain anything.
_LARGE_ON_A_CPU, _LARGE_ELSEWHERE = 32 << 20, 4 << 20
_REALS = {"float32": "float", "float64": "double"}


@cache
def _kernel(queue: Any, model: tuple[str, ...], name: str, real: str | None) -> Any:
    text = Path(__file__).with_suffix(".cl").read_text()
    options = [f"-DGROUP={_GROUP}", f"-DEACH={_EACH}", *([f"-DREAL={real}"] if real else [])]
    return cl.Kernel(
        build_cached(queue, digest_of(text, options, model, driver_variables()), text, options).program, name
    )


class DeviceChecks:
    def __init__(self, device: Device, queue: Any) -> None:
        self._device, self._queue = device, queue

    def _is_large(self, size: int) -> bool:
        least = _LARGE_ON_A_CPU if self._device.type == "cpu" else _LARGE_ELSEWHERE
        return size >= least and self._device.facts["max_work_group_size"] >= _GROUP

    def _launch(self, name: str, real: str | None, count: int, item_bytes: int, *arguments: Any) -> Any:
        """Start a kernel over `count` elements, and return the buffer of its groups' results."""
        groups = -(-count // (_GROUP * _EACH))
        results = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, groups * item_bytes)
        kernel = _kernel(self._queue, self._device.model, name, real)
        kernel.set_args(np.uint64(count), *arguments, results)
        cl.enqueue_nd_range_kernel(self._queue, kernel, (groups * _GROUP,), (_GROUP,))
        return results

    def _read(self, buffer: Any, dtype: type) -> Values:
        values: Values = np.empty(buffer.size // 8, dtype)
        cl.enqueue_copy(self._queue, values, buffer)
        return values

    def start_idling(self, commands: int) -> Any:
        """Keep the device busy while that many commands are queued."""
        return self._launch("idle", None, 1, 8, np.uint32(commands * _IDLE_TURNS))

    def start_checksum(self, buffer: Any, size: int) -> Any:
        return self._launch("checksum", None, size // 4, 8, buffer)

    def checksum(self, buffer: Any, size: int) -> bytes | None:
        is_whole = size % 4 == 0
        return (
            self._read(self.start_checksum(buffer, size), np.uint64).tobytes()
            if is_whole and self._is_large(size)
            else None
        )

    def screen(self, buffer: Any, dtype: np.dtype[Any], expected: Expected, kept: Store) -> Errors | None:
        """None leaves it to the host, which also explains a failure."""
        values, facts = expected.values, self._device.facts
        fits = values.nbytes <= min(facts["max_alloc_size"], facts["global_mem_size"] // 8)
        is_real = dtype.name in _REALS and values.dtype == np.float64
        if not (self._is_large(values.size * dtype.itemsize) and facts["fp64"] and fits and is_real):
            return None
        atol = np.atleast_1d(np.asarray(expected.atol, np.float64))
        sharing = cl.mem_flags.USE_HOST_PTR if self._device.type == "cpu" else cl.mem_flags.COPY_HOST_PTR
        wanted, bounds = kept.get_or_make(
            expected,
            lambda: [
                cl.Buffer(self._queue.context, cl.mem_flags.READ_ONLY | sharing, hostbuf=one) for one in (values, atol)
            ],
        )
        arguments = buffer, wanted, np.float64(expected.rtol), bounds, np.uint64(atol.size > 1)
        totals = self._read(self._launch("compare", _REALS[dtype.name], values.size, 32, *arguments), np.float64)
        in_doubt, largest, squared, squared_reference = totals.reshape(-1, 4).T
        if in_doubt.any():
            return None
        return Errors(float(largest.max()), float(squared.sum()), float(squared_reference.sum()))
