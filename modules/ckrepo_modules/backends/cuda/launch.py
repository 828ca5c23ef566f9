"""Memory, loaded code and launches on a CUDA device."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from ckrepo_modules.backends.cuda.driver import DriverError, call, cu


class Buffer:
    def __init__(self, size: int) -> None:
        self.size, self.address = size, 0
        self.address = int(call(cu.cuMemAlloc(max(size, 1))))

    def __getitem__(self, first: slice) -> "Bytes":
        return Bytes(self, first.stop)

    def __index__(self) -> int:
        return self.address

    def __del__(self) -> None:
        if self.address and cu:  # at exit the module may be gone
            cu.cuMemFree(self.address)


class Bytes:
    """The start of a buffer, as torch and CuPy take it with no copy."""

    def __init__(self, buffer: Buffer, size: int) -> None:
        self._buffer = buffer  # it must outlive their arrays
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (buffer.address, False),
            "version": 2,
        }


class Module:
    def __init__(self, cubin: bytes) -> None:
        self.handle = None
        self.handle = call(cu.cuModuleLoadData(cubin))

    def __del__(self) -> None:
        if self.handle and cu:
            cu.cuModuleUnload(self.handle)


class Launch:
    """A kernel with its arguments packed, so that starting it is one call. An argument is a Buffer or numpy data."""

    def __init__(
        self, function: Any, grid: Sequence[int], block: Sequence[int], shared: int, arguments: Sequence[Any]
    ) -> None:
        self.values = [
            np.array(one.address, np.uint64) if isinstance(one, Buffer) else np.array(one) for one in arguments
        ]
        self._pointers = (ctypes.c_void_p * len(arguments))(*(value.ctypes.data for value in self.values))
        self._shape = function, *[*grid, 1, 1][:3], *[*block, 1, 1][:3], shared
        self._address = ctypes.addressof(self._pointers)

    def __call__(self, stream: int = 0) -> None:
        if status := cu.cuLaunchKernel(*self._shape, stream, self._address, 0)[0]:
            raise DriverError(status)
