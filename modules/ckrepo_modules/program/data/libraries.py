"""The arrays of torch, CuPy and JAX. `gpu` is an index among CUDA's devices, or None for the host."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ckrepo import CkError, timer
from ckrepo_modules.program.data.dtypes import Values, as_bytes, kind_of, with_saved_type


def import_library(name: str) -> Any:
    if name == "jax":  # or each worker's JAX takes most of the GPU
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        with timer(f"import {name}"):
            return import_module(name)
    except ImportError as error:
        raise CkError(f"this needs {name}, which cannot be imported: {error}") from error


class Library:
    name: str
    is_writable = True

    def __init__(self, gpu: int | None) -> None:
        self.module, self.gpu = import_library(self.name), gpu

    def put(self, values: Values) -> Any:
        """A copy, on the device."""
        raise NotImplementedError

    def view(self, content: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """An array in the same memory as these bytes, which lie on the device."""
        raise NotImplementedError

    def widened(self, values: Values) -> Any:
        """As `put`, but in float64. The narrow values travel, and the device converts them."""
        wide = {"f": "float64", "c": "complex128"}.get(kind_of(values.dtype))
        return self._convert(self.put(values), wide) if wide else self.put(values)

    def _convert(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype)

    def in_use(self, *, wide: bool) -> AbstractContextManager[Any]:
        """Inside it the library works on the device, and with `wide` in 64 bits."""
        return nullcontext()

    def poison_free_memory(self, size: int) -> None:
        """A new array gets the memory of one just freed, which may hold the right result."""
        return


class Torch(Library):
    name = "torch"

    def __init__(self, gpu: int | None) -> None:
        super().__init__(gpu)
        if gpu is not None and not self.module.cuda.is_available():
            raise CkError(
                f"torch {self.module.__version__} cannot use the GPU; install its CUDA build, or give --device=cpu"
            )
        self._device = "cpu" if gpu is None else f"cuda:{gpu}"

    def put(self, values: Values) -> Any:
        content = self.module.tensor(as_bytes(values), device=self._device)
        return self.view(content, values.shape, values.dtype)

    def view(self, content: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        torch = self.module
        if 0 in shape:
            return torch.empty(shape, dtype=getattr(torch, dtype.name), device=self._device)
        return torch.as_tensor(content, device=self._device).view(getattr(torch, dtype.name)).reshape(shape)

    def _convert(self, array: Any, dtype: str) -> Any:
        return array.to(getattr(self.module, dtype))

    def in_use(self, *, wide: bool) -> AbstractContextManager[Any]:
        return nullcontext() if self.gpu is None else self.module.cuda.device(self.gpu)

    def poison_free_memory(self, size: int) -> None:
        self.module.full((size,), 0xFF, dtype=self.module.uint8, device=self._device)


class Cupy(Library):
    name = "cupy"

    def __init__(self, gpu: int | None) -> None:
        super().__init__(gpu)
        if gpu is None:
            raise CkError("CuPy needs an NVIDIA GPU, and ck-lite's extra [cuda]")

    def put(self, values: Values) -> Any:
        return self.view(self.module.array(as_bytes(values)), values.shape, values.dtype)

    def view(self, content: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return self.module.asarray(content).view(dtype).reshape(shape)

    def in_use(self, *, wide: bool) -> AbstractContextManager[Any]:
        device: AbstractContextManager[Any] = self.module.cuda.Device(self.gpu)
        return device

    def poison_free_memory(self, size: int) -> None:
        self.module.full(size, 0xFF, np.uint8)


class Jax(Library):
    name = "jax"
    is_writable = False

    def __init__(self, gpu: int | None) -> None:
        super().__init__(gpu)
        try:
            self._device = self.module.devices("cpu" if gpu is None else "cuda")[gpu or 0]
        except RuntimeError as error:
            raise CkError("JAX cannot use the GPU; install jax[cuda13], or give --device=cpu") from error

    def put(self, values: Values) -> Any:
        return self.module.device_put(values.copy(), self._device).block_until_ready()

    @contextmanager
    def in_use(self, *, wide: bool) -> Iterator[None]:
        config = self.module.config
        config.update("jax_enable_x64", (before := config.jax_enable_x64) or wide)
        try:
            with self.module.default_device(self._device):
                yield
        finally:
            config.update("jax_enable_x64", before)


@cache
def find_library(name: str, gpu: int | None) -> Library:
    return next(kind for kind in (Torch, Cupy, Jax) if kind.name == name)(gpu)


def as_array(result: Any) -> Values:
    """What a function returned. Anything but numbers in even rows gives an array of objects, which callers refuse."""
    try:
        if hasattr(result, "detach"):  # torch's, which does not hand bfloat16 to numpy
            result = result.detach().cpu().resolve_conj()
            result = result.float() if str(result.dtype) == "torch.bfloat16" else result
        elif hasattr(result, "get") and hasattr(result, "__cuda_array_interface__"):  # CuPy's
            result = result.get()
        return with_saved_type(np.asarray(result))
    except (ValueError, TypeError, RuntimeError, AttributeError):
        return np.empty((), object)


def lies_in(value: Any, array: Any) -> bool:
    """Whether a value is a view of a contiguous array."""
    if isinstance(value, np.ndarray) and isinstance(array, np.ndarray):
        return bool(np.may_share_memory(value, array))
    address, start = _address(value), _address(array)
    return bool(address and start and start <= address < start + array.nbytes)


def _address(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return int(value.ctypes.data)
    with suppress(AttributeError, RuntimeError, TypeError):  # it is no array, or a sparse one
        return int(value.data_ptr() if hasattr(value, "data_ptr") else value.data.ptr)
    return 0
