"""The sides of the SGEMM benchmark, in this process and on the same operands, and the check of their results.

`run` would draw the operands and work out the reference on the host, which takes seconds when they have gigabytes.
"""

import math
import os
import runpy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import product
from pathlib import Path
from statistics import median
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ck_lite.calling.data import CallData
from ckrepo_modules.device.backend import EVICTION_BYTES, Context
from ckrepo_modules.device.description import Device
from ckrepo_modules.engine.buffers import open_context
from ckrepo_modules.program.data.store import Store
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.runner import backend_of, runner_of

Shape = tuple[int, ...]

_CHECKED_AT_ONCE = 1 << 25  # elements of an operand, which the check holds twice in float64
_THREADS = sorted(int(task.name) for task in Path("/proc/self/task").glob("*"))  # so far, this one and OpenBLAS's


class Side(NamedTuple):
    times_ms: Callable[[int, bool], list[float]]  # of that many launches, with cold caches or not
    result: Callable[[], Any]  # as the last launch left it


class Operands:
    """Standard normal A and B. With `torch`, they are drawn and results are checked on the GPU."""

    def __init__(self, shape: Shape, seed: int, entry: Path, torch: Any) -> None:
        self.shape, self._torch = shape, torch
        m, n, k = shape
        self._tolerance = runpy.run_path(str(entry / "reference.py"))["tolerance"]
        if torch:
            torch.manual_seed(seed)
            self.a, self.b = (torch.randn(rows, k, device="cuda") for rows in (m, n))
            self.on_host = {"a": self.a.cpu().numpy(), "b": self.b.cpu().numpy()}
            # The entry's own formula, on tensors.
            numpy = SimpleNamespace(errstate=np.errstate, abs=abs, sqrt=lambda x: x**0.5, isfinite=torch.isfinite)
            self._tolerance.__globals__["np"] = numpy
        else:
            rng = np.random.default_rng(seed)
            self.a, self.b = (rng.standard_normal((rows, k), np.float32) for rows in (m, n))
            self.on_host = {"a": self.a, "b": self.b}

    def errors(self, results: dict[str, Any]) -> dict[str, float]:
        """‖C - ref‖ / ‖ref‖ of each result, or NaN if any element is beyond the entry's tolerance."""
        m, n, k = self.shape
        if self._torch:
            results = {name: self._torch.as_tensor(c, device=self.a.device) for name, c in results.items()}
        widen = self._torch.Tensor.double if self._torch else np.float64
        step, whole, squares = max(1, _CHECKED_AT_ONCE // k), 0.0, dict.fromkeys(results, 0.0)
        for rows, cols in product(*([slice(at, at + step) for at in range(0, side, step)] for side in (m, n))):
            a, b = widen(self.a[rows]), widen(self.b[cols])
            exact = a @ b.T
            bound = self._tolerance(a, b, k, {"c": exact})
            whole += float((exact**2).sum())
            for name, c in results.items():
                error = abs(c[rows, cols] - exact)
                squares[name] += float((error**2).sum()) if (error <= bound).all() else math.nan
        return {name: math.sqrt(square / whole) for name, square in squares.items()}


def ours(job: Job, operands: Operands) -> Side:
    """Timed as `run` times it. The output and the work space begin as NaN."""
    context, data = open_context(backend_of(job), job.device), CallData(job, Store())
    buffers, restorations = {}, []
    for name, array in job.variant.arrays.items():
        if name in operands.on_host:
            buffers[name] = _upload(context, operands.on_host[name])
            continue
        shape, dtype = data.layout(name)
        size = math.prod(shape) * dtype.itemsize
        is_filled = array.has_data and size > 0
        buffers[name] = _upload(context, data[name]) if is_filled else _poisoned(context, max(size, 1))
        if is_filled and array.is_written:
            restorations.append((buffers[name], _upload(context, data[name]), size))
    if backend_of(job) == "opencl":  # its clock needs the events, which only a trial returns
        trial = runner_of(job).start(job, data)
        launcher, launch = trial.launch_on, trial.launch
    else:
        launcher = runner_of(job).launcher(job, data)
        launch = lambda: launcher(buffers, None)  # noqa: E731

    def times_ms(count: int, cold: bool) -> list[float]:
        _restore(context, restorations)
        launcher(buffers, None)  # this also sets the arguments, which jobs of one binary share
        return _time(context, launch, count, cold, restorations)

    return Side(times_ms, lambda: _download(context, buffers["c"], operands.shape))


def cublas(device: Device, operands: Operands) -> Side:
    """On the clock that times our CUDA variants."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    context, a, b = open_context("cuda", device), operands.a, operands.b.T
    c = a @ b
    return Side(lambda count, cold: _time(context, lambda: torch.mm(a, b, out=c), count, cold, []), lambda: c)


def openblas(device: Device, operands: Operands) -> Side:
    """numpy passes B as transposed, with no copy, and calls gemv where a side is 1. It is timed free and pinned."""
    a, b, c = operands.on_host["a"], operands.on_host["b"].T, np.empty(operands.shape[:2], np.float32)

    def time_ms(cold: bool) -> float:
        if cold:
            _evict(context := open_context("opencl", device))
            context.wait()
        start = perf_counter()
        np.matmul(a, b, out=c)
        return 1e3 * (perf_counter() - start)

    def times_ms(count: int, cold: bool) -> list[float]:
        free = [time_ms(cold) for _ in range(count + 1)][1:]
        with _threads_apart():
            return min(free, [time_ms(cold) for _ in range(count + 1)][1:], key=median)

    return Side(times_ms, lambda: c)


@contextmanager
def _threads_apart() -> Iterator[None]:
    """Linux may leave two of OpenBLAS's spinning threads on one core, and each call then takes a time slice."""
    allowed = {thread: os.sched_getaffinity(thread) for thread in _THREADS}
    for place, (thread, cores) in enumerate(allowed.items()):
        os.sched_setaffinity(thread, [sorted(cores)[place % len(cores)]])
    try:
        yield
    finally:
        for thread, cores in allowed.items():
            os.sched_setaffinity(thread, cores)


def clblast(device: Device, operands: Operands) -> Side:
    import clblast

    context = open_context("opencl", device)
    buffers = [_upload(context, values) for values in operands.on_host.values()]
    buffers.append(_poisoned(context, 4 * math.prod(operands.shape[:2])))
    launch = clblast.sgemm_nt(context.queue, *operands.shape, *buffers)
    return Side(
        lambda count, _: clblast.times_ms(context.queue, launch, count),
        lambda: _download(context, buffers[2], operands.shape),
    )


def _time(context: Context, launch: Callable[[], Any], count: int, cold: bool, restorations: list[Any]) -> list[float]:
    """The first launch of the queue is left out, since it finds the caches as another side left them."""

    def before() -> None:
        _restore(context, restorations)
        if cold:
            _evict(context)

    before()  # once ahead, since eviction builds a kernel
    samples = context.time(launch, count + 1, before, 3 + len(restorations))
    return [sample["time_ms"] for sample in samples[1:]]


def _restore(context: Context, restorations: list[Any]) -> None:
    for restoration in restorations:
        context.copy(*restoration)


def _evict(context: Context) -> None:
    context.sweep(_filler(context))


@cache
def _filler(context: Context) -> Any:
    return _poisoned(context, EVICTION_BYTES)


def _poisoned(context: Context, size: int) -> Any:
    size += -size % 16
    buffer = context.allocate(size)
    context.fill(buffer, 0xFF, size)
    return buffer


def _upload(context: Context, values: Any) -> Any:
    buffer = context.allocate(values.nbytes)
    context.write(buffer, values.reshape(-1).view(np.uint8))
    context.wait()
    return buffer


def _download(context: Context, buffer: Any, shape: Shape) -> Any:
    c = np.empty(shape[:2], np.float32)
    context.read(buffer, c.reshape(-1).view(np.uint8))
    return c
