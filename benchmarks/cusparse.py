"""cuSPARSE's CSR product through ctypes, on torch's GPU tensors.

torch's and CuPy's own wrappers skip the analysis step and choose one algorithm, which would understate the library.
"""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_double, c_float, c_int64, c_size_t, c_void_p
from typing import Any

ALGORITHMS = {"CSR_ALG1": 2, "CSR_ALG2": 3}
_INDEX_32_BITS, _ZERO_BASED, _AS_IS = 2, 0, 0


def spmv(indptr: Any, indices: Any, values: Any, x: Any, y: Any, algorithm: int) -> Callable[[], Any]:
    """Return a call that enqueues y = A * x on the default stream. The matrix is analysed here, outside any timing."""
    import torch

    library = ctypes.CDLL("libcusparse.so.12")  # torch has loaded it

    def call(routine: str, *arguments: object) -> None:
        if status := getattr(library, f"cusparse{routine}")(*arguments):
            raise RuntimeError(f"cusparse{routine} returned {status}")

    def address(tensor: Any) -> c_void_p:
        return c_void_p(tensor.data_ptr())

    real, type_code = (c_double, 1) if values.dtype == torch.float64 else (c_float, 0)
    handle, matrix, source, target, size = c_void_p(), c_void_p(), c_void_p(), c_void_p(), c_size_t()
    call("Create", byref(handle))
    sizes, arrays = map(c_int64, (len(y), len(x), len(values))), map(address, (indptr, indices, values))
    call("CreateCsr", byref(matrix), *sizes, *arrays, _INDEX_32_BITS, _INDEX_32_BITS, _ZERO_BASED, type_code)
    call("CreateDnVec", byref(source), c_int64(len(x)), address(x), type_code)
    call("CreateDnVec", byref(target), c_int64(len(y)), address(y), type_code)
    problem = (handle, _AS_IS, byref(real(1)), matrix, source, byref(real(0)), target, type_code, algorithm)
    call("SpMV_bufferSize", *problem, byref(size))
    work_space = torch.empty(size.value + 16, dtype=torch.uint8, device="cuda")
    call("SpMV_preprocess", *problem, address(work_space))
    return lambda: call("SpMV", *problem, address(work_space))
