"""A small ctypes binding of CLBlast's float32 GEMM and transpose, on pyopencl queues and buffers."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import c_float, c_int, c_size_t, c_void_p
from itertools import pairwise

import pyopencl as cl

ROW_MAJOR, AS_IS, TRANSPOSED = c_int(101), c_int(111), c_int(112)
Launch = Callable[[], cl.Event]


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libclblast.so.1")


def available() -> bool:
    try:
        _library()
    except OSError:
        return False
    return True


def sgemm_nt(queue: cl.CommandQueue, m: int, n: int, k: int, a: cl.Buffer, b: cl.Buffer, c: cl.Buffer) -> Launch:
    """Return a call that enqueues C = A * B^T. Its work space is allocated here, outside any timing."""
    layout = (ROW_MAJOR, AS_IS, TRANSPOSED, c_size_t(m), c_size_t(n), c_size_t(k))
    size = c_size_t()
    _call("SGemmTempBufferSize", *layout, *map(c_size_t, (0, k, 0, k, 0, n)), _handle(queue), ctypes.byref(size))
    work_space = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, max(size.value, 4))
    operands = (c_float(1), *_matrix(a, k), *_matrix(b, k), c_float(0), *_matrix(c, n))
    return lambda: _enqueue("SgemmWithTempBuffer", queue, (*layout, *operands), c_void_p(work_space.int_ptr))


def omatcopy(queue: cl.CommandQueue, rows: int, cols: int, source: cl.Buffer, target: cl.Buffer) -> Launch:
    """Return a call that enqueues the transpose of a rows x cols matrix."""
    layout = (ROW_MAJOR, TRANSPOSED, c_size_t(rows), c_size_t(cols))
    return lambda: _enqueue("Somatcopy", queue, (*layout, c_float(1), *_matrix(source, cols), *_matrix(target, rows)))


def times_ms(queue: cl.CommandQueue, launch: Launch, repetitions: int) -> list[float]:
    """Time calls on the device, after one that builds the kernels.

    CLBlast returns the event of its last kernel alone. So calls are queued back to back behind a
    gate, and each is charged from the end of the one before it.
    """
    launch().wait()
    gate = cl.UserEvent(queue.context)
    cl.enqueue_barrier(queue, wait_for=[gate])
    try:
        events = [launch() for _ in range(repetitions + 1)]
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    queue.finish()
    return [(last.profile.end - before.profile.end) / 1e6 for before, last in pairwise(events)]


def _matrix(buffer: cl.Buffer, pitch: int) -> tuple[object, ...]:
    return c_void_p(buffer.int_ptr), c_size_t(0), c_size_t(pitch)


def _handle(queue: cl.CommandQueue) -> object:
    return ctypes.byref(c_void_p(queue.int_ptr))


def _enqueue(routine: str, queue: cl.CommandQueue, before: tuple[object, ...], *after: object) -> cl.Event:
    event = c_void_p()
    _call(routine, *before, _handle(queue), ctypes.byref(event), *after)
    return cl.Event.from_int_ptr(event.value or 0, retain=False)


def _call(routine: str, *arguments: object) -> None:
    if status := getattr(_library(), f"CLBlast{routine}")(*arguments):
        raise RuntimeError(f"CLBlast{routine} returned {status}")
