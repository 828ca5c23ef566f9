"""Checks large arrays on the device, where reading them back would cost more than the kernel."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.opencl import open_queue
from ckrepo_modules.program.data.arrays import Store, Values
from ckrepo_modules.program.data.elements import Errors
from ckrepo_modules.program.data.expected import Expected
from ckrepo_modules.runners.opencl.build import build_cached

_GROUP = 64
_EACH = 128
_IDLE_TURNS = 4000  # about 25 µs on a 2 GHz GPU; NVIDIA's driver takes 15 to submit a launch
# A CPU device's memory is the host's, so there only the threads gain anything.
_LARGE_BYTES = {"gpu": 4 << 20, "cpu": 32 << 20}
_REALS = {"float32": "float", "float64": "double"}


def is_large(device: Device, size: int) -> bool:
    return size >= _LARGE_BYTES[device.type] and device.facts["max_work_group_size"] >= _GROUP


@cache
def _kernel(index: int, model: tuple[str, ...], name: str, real: str | None) -> Any:
    text = Path(__file__).with_suffix(".cl").read_text()
    options = [f"-DGROUP={_GROUP}", f"-DEACH={_EACH}", *([f"-DREAL={real}"] if real else [])]
    built = build_cached(open_queue(index), digest_of(text, options, model), text, options)
    return cl.Kernel(built.program, name)


def _launch(device: Device, name: str, real: str | None, count: int, item_bytes: int, *arguments: Any) -> Any:
    """Start a kernel over `count` elements, and return the buffer of its groups' results."""
    queue, groups = open_queue(device.index), -(-count // (_GROUP * _EACH))
    results = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, groups * item_bytes)
    kernel = _kernel(device.index, device.model, name, real)
    kernel.set_args(np.uint64(count), *arguments, results)
    cl.enqueue_nd_range_kernel(queue, kernel, (groups * _GROUP,), (_GROUP,))
    return results


def _read(device: Device, buffer: Any, dtype: type) -> Values:
    values: Values = np.empty(buffer.size // 8, dtype)
    cl.enqueue_copy(open_queue(device.index), values, buffer)
    return values


def start_checksum(device: Device, buffer: Any) -> Any:
    """Read the whole buffer, without waiting."""
    return _launch(device, "checksum", None, buffer.size // 4, 8, buffer)


@contextmanager
def held_back(device: Device, commands: int) -> Iterator[None]:
    """Run the commands that are queued inside back to back, so that neither Python's nor the driver's pace is timed."""
    queue = open_queue(device.index)
    with ExitStack() as on_leaving:
        on_leaving.callback(queue.finish)
        # After a user event, a thread of NVIDIA's driver spins for 0.2 s, which would slow a baseline on the host.
        if not device.facts["compute_capability"]:
            gate = cl.UserEvent(queue.context)
            on_leaving.callback(gate.set_status, cl.command_execution_status.COMPLETE)
            cl.enqueue_barrier(queue, wait_for=[gate])
        # Named, since releasing a buffer that is in use makes NVIDIA's driver wait for the kernel.
        _idling = device.type == "gpu" and _launch(device, "idle", None, 1, 8, np.uint32(commands * _IDLE_TURNS))
        yield


def checksum(device: Device, buffer: Any) -> bytes:
    return _read(device, start_checksum(device, buffer), np.uint64).tobytes()


def screen(device: Device, store: Store, buffer: Any, dtype: np.dtype[Any], expected: Expected) -> Errors | None:
    """The errors of an output that passes. None leaves it to the host, which also explains a failure."""
    values, facts = expected.values, device.facts
    fits = values.nbytes <= min(facts["max_alloc_size"], facts["global_mem_size"] // 8)
    if not (facts["fp64"] and fits and dtype.name in _REALS and values.dtype == np.float64):
        return None
    if not is_large(device, values.size * dtype.itemsize):
        return None
    atol = np.atleast_1d(np.asarray(expected.atol, np.float64))
    context = open_queue(device.index).context
    flags = cl.mem_flags.READ_ONLY | (cl.mem_flags.USE_HOST_PTR if device.type == "cpu" else cl.mem_flags.COPY_HOST_PTR)
    wanted, bounds = store.get_or_make(
        ("on device", expected), lambda: [cl.Buffer(context, flags, hostbuf=array) for array in (values, atol)]
    )
    arguments = buffer, wanted, np.float64(expected.rtol), bounds, np.uint64(atol.size > 1)
    totals = _read(device, _launch(device, "compare", _REALS[dtype.name], values.size, 32, *arguments), np.float64)
    in_doubt, largest, squared, squared_reference = totals.reshape(-1, 4).T
    return (
        None if in_doubt.any() else Errors(float(largest.max()), float(squared.sum()), float(squared_reference.sum()))
    )
