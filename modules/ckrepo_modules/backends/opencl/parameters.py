"""A kernel's parameters, as the compiler reports them."""

from contextlib import suppress
from typing import Any, NamedTuple

import pyopencl as cl

from ckrepo_modules.program.description.schema import DTYPES, split_vector

LOCAL = "local"
OPTION = "-cl-kernel-arg-info"
_INFO = cl.kernel_arg_info
_SPACES = cl.kernel_arg_address_qualifier


class Parameter(NamedTuple):
    name: str
    type: str  # as the source spells it
    kind: str  # "array", "local" or "scalar"
    is_const: bool
    is_in_constant_memory: bool

    @property
    def dtype(self) -> str | None:
        """numpy's name for its elements; None for a typedef or a struct."""
        return DTYPES[vector[0]] if (vector := split_vector(self.type.removesuffix("*"))) else None

    @property
    def width(self) -> int:
        """The elements that a vector has room for."""
        width = vector[1] if (vector := split_vector(self.type)) else 1
        return 4 if width == 3 else width


def read_parameters(program: Any) -> dict[str, list[Parameter]]:
    """By kernel. OpenCL promises them only of a program that was built from source, with `OPTION`."""
    with suppress(cl.Error):
        return {
            kernel.function_name: [_parameter(kernel, index) for index in range(kernel.num_args)]
            for kernel in program.all_kernels()
        }
    return {}


def _parameter(kernel: Any, index: int) -> Parameter:
    space = kernel.get_arg_info(index, _INFO.ADDRESS_QUALIFIER)
    qualifiers = kernel.get_arg_info(index, _INFO.TYPE_QUALIFIER)
    return Parameter(
        kernel.get_arg_info(index, _INFO.NAME),
        kernel.get_arg_info(index, _INFO.TYPE_NAME),
        {_SPACES.PRIVATE: "scalar", _SPACES.LOCAL: LOCAL}.get(space, "array"),
        space == _SPACES.CONSTANT or bool(qualifiers & cl.kernel_arg_type_qualifier.CONST),
        space == _SPACES.CONSTANT,
    )
