"""Tells where a caller's arrays lie, and on which queue. Whoever has such an array has imported its library."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ckrepo import CkError
from ckrepo_modules.device.backend import HOST, Device, find_backend
from ckrepo_modules.program.data.libraries import find_library

Array = Any
_CUDA_ALIGNMENT = 16  # that of a float4, the widest that a thread loads at once


class Form(NamedTuple):
    """All that a launch depends on in an array, apart from where its data starts."""

    shape: tuple[int, ...]
    dtype: Any
    is_plain: bool  # in row-major order, with no gaps
    place: Any
    is_writable: bool = True


class Adapter(ABC):
    """One library's arrays on one device."""

    name: str
    backend = HOST
    ordinal: int | None = None  # among CUDA's devices
    alignment = 1  # of an array's address
    remedy = "its method copy()"  # what makes an array plain

    def __init__(self, example: Array) -> None:
        return

    @staticmethod
    @abstractmethod
    def form(array: Array) -> tuple[Any, ...]:
        """The fields of its Form. This runs in every call."""

    @abstractmethod
    def allocator(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]: ...

    def upload(self, values: Array) -> Array:
        """A copy of a numpy array, made as for a variant of this library."""
        library = find_library(self.name, self.ordinal)
        with library.in_use(wide=False):
            return library.put(values)

    def copier(self, values: Array) -> Callable[[], Array]:
        """What makes new arrays with these values, without a transfer."""
        original = self.upload(values)
        return getattr(original, "clone", None) or original.copy  # type: ignore[no-any-return]

    @abstractmethod
    def address(self, array: Array) -> int:
        """Where its data starts."""

    def buffer(self, array: Array) -> Any:
        """What a launcher takes for it."""
        return array

    def type_name(self, dtype: Any) -> str:
        return str(dtype).removeprefix("torch.")

    def device(self) -> Device | None:
        """None for the host's memory, which can be copied to any device."""
        return None

    def queue(self, arguments: dict[str, Any]) -> Any:
        """The queue or stream on which work on these arrays comes in its turn."""
        return None

    def note_work(self, queue: Any, arguments: dict[str, Any]) -> None:
        return


class NumpyAdapter(Adapter):
    name = "numpy"

    @staticmethod
    def form(array: Array) -> tuple[Any, ...]:
        flags = array.flags
        return array.shape, array.dtype, flags.c_contiguous and flags.aligned, HOST, flags.writeable

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
        return partial(np.empty, shape, dtype)

    def upload(self, values: Array) -> Array:
        return values.copy()

    def address(self, array: Array) -> int:
        return int(array.ctypes.data)

    def buffer(self, array: Array) -> Any:
        return np.asarray(array)


class TorchAdapter(Adapter):
    name = "torch"
    remedy = "its method contiguous()"

    def __init__(self, example: Array) -> None:
        self._torch, self._place = sys.modules["torch"], example.device

    @staticmethod
    def form(array: Array) -> tuple[Any, ...]:
        return array.shape, array.dtype, array.is_contiguous() and not array.is_conj(), array.device

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
        return partial(self._torch.empty, shape, dtype=getattr(self._torch, dtype.name), device=self._place)

    def address(self, array: Array) -> int:
        return int(array.data_ptr())

    def buffer(self, array: Array) -> Any:
        content = array.detach().as_strided([array.numel()], [1]).view(self._torch.uint8)  # numpy gets no bfloat16
        return content.numpy().view(self.type_name(array.dtype)).reshape(array.shape)


class CudaAdapter(Adapter):
    """A buffer is an address."""

    backend = "cuda"
    alignment = _CUDA_ALIGNMENT
    ordinal: int

    def device(self) -> Device:
        if not (devices := (backend := find_backend(self.backend)).find_devices()):
            raise CkError(f"ck-lite cannot reach the GPU that holds these arrays; {backend.advice}")
        return replace(devices[self.ordinal], backends={self.backend: self.ordinal})


class TorchCudaAdapter(CudaAdapter, TorchAdapter):
    def __init__(self, example: Array) -> None:
        super().__init__(example)
        self.ordinal = example.get_device()
        self.buffer = self.address = self._torch.Tensor.data_ptr  # type: ignore[method-assign]
        # The public way makes a Stream, which takes longer than all else in a call.
        self._stream = getattr(self._torch._C, "_cuda_getCurrentRawStream", None) or (
            lambda ordinal: self._torch.cuda.current_stream(ordinal).cuda_stream
        )

    def queue(self, arguments: dict[str, Any]) -> Any:
        return self._stream(self.ordinal)


class CupyAdapter(CudaAdapter):
    name = "cupy"
    remedy = "cupy.ascontiguousarray"

    def __init__(self, example: Array) -> None:
        self._cupy, self._place, self.ordinal = sys.modules["cupy"], example.device, example.device.id
        self.buffer = self.address = attrgetter("data.ptr")  # type: ignore[method-assign,assignment]

    @staticmethod
    def form(array: Array) -> tuple[Any, ...]:
        return array.shape, array.dtype, array.flags.c_contiguous, array.data.device_id

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
        return partial(self._on_device, self._cupy.empty, shape, dtype)

    def upload(self, values: Array) -> Array:
        array = super().upload(values)
        self._place.synchronize()  # it may be used on any stream
        return array

    def copier(self, values: Array) -> Callable[[], Array]:
        return partial(self._on_device, self.upload(values).copy)

    def _on_device(self, make: Callable[..., Array], *arguments: Any) -> Array:
        with self._cupy.cuda.Device(self.ordinal):
            return make(*arguments)

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def queue(self, arguments: dict[str, Any]) -> Any:
        return self._cupy.cuda.get_current_stream(self.ordinal).ptr


class OpenClAdapter(Adapter):
    name = "pyopencl"
    backend = "opencl"
    remedy = "an array of its own, with no offset"

    def __init__(self, example: Array) -> None:
        self._cl, self._queue = sys.modules["pyopencl"], example.queue
        if self._queue is None:
            raise CkError("a pyopencl array needs a queue; give it one with its method with_queue()")
        if self._queue.properties & self._cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise CkError("the queue of a pyopencl array must run its commands in order")
        self._pool = example.allocator

    @staticmethod
    def form(array: Array) -> tuple[Any, ...]:
        return array.shape, array.dtype, array.flags.c_contiguous and not array.offset, array.queue

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
        return partial(self._cl.array.empty, self._queue, shape, dtype, allocator=self._pool)

    def upload(self, values: Array) -> Array:
        return self._cl.array.to_device(self._queue, values, self._pool)

    def address(self, array: Array) -> int:
        """Buffers have none, so this keeps distinct ones far apart."""
        data = array.base_data
        return int(getattr(data, "svm_ptr", None) or getattr(data, "int_ptr", 0) << 64)

    def buffer(self, array: Array) -> Any:
        return array.base_data

    def device(self) -> Device:
        from ckrepo_modules.backends.opencl.devices import device_of

        return device_of(self._queue)

    def queue(self, arguments: dict[str, Any]) -> Any:
        if events := [event for one in arguments.values() for event in getattr(one, "events", ())]:
            self._cl.enqueue_barrier(self._queue, wait_for=events)
        return self._queue

    def note_work(self, queue: Any, arguments: dict[str, Any]) -> None:
        """pyopencl orders work on other queues by an array's events."""
        event = self._cl.enqueue_marker(queue)
        for one in arguments.values():
            if isinstance(one, self._cl.array.Array):
                one.add_event(event)


_KINDS: dict[tuple[str, str], type[Adapter]] = {
    ("numpy", "ndarray"): NumpyAdapter,
    ("torch", "Tensor"): TorchAdapter,
    ("cupy", "ndarray"): CupyAdapter,
    ("pyopencl.array", "Array"): OpenClAdapter,
}


def kind_of(value: type) -> type[Adapter] | None:
    """The library whose arrays have this type."""
    classes = ((getattr(sys.modules.get(module), name, ()), kind) for (module, name), kind in _KINDS.items())
    return next((kind for base, kind in classes if issubclass(value, base)), None)


def form_of(name: str, array: Array) -> Form:
    if not (kind := kind_of(type(array))):
        raise CkError(f"{name} must be an array of numpy, torch, CuPy or pyopencl, not a {type(array).__name__}")
    try:
        return Form(*kind.form(array))
    except RuntimeError as error:
        raise CkError(f"{name} must be a dense array: {error}") from error


def adapter_of(arrays: dict[str, Array]) -> Adapter:
    """The one that holds all of these, on one device."""
    places: dict[str, Any] = {
        name: (kind_of(type(array)), form_of(name, array).place) for name, array in arrays.items()
    }
    if not places:
        return NumpyAdapter(None)
    first, (kind, place) = next(iter(places.items()))
    for name, other in places.items():
        if other != (kind, place):
            where = [f"{one.name} on {device}" for one, device in (places[first], other)]
            raise CkError(f"{first} is an array of {where[0]}, but {name} of {where[1]}; put them in one place")
    if kind is TorchAdapter and place.type != "cpu":
        if place.type != "cuda":
            raise CkError(f"{first} is on the device {place}; a kernel takes torch tensors on cpu or cuda")
        kind = TorchCudaAdapter
    adapter: Adapter = kind(arrays[first])
    return adapter
