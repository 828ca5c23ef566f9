"""Lays a launch's arguments out as CUDA C++ does, and checks them against the kernel's parameters."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ckrepo_modules.program.data.dtypes import Values
from ckrepo_modules.program.runner import Job, PointFailure
from ckrepo_modules.runners.cuda.settings import WORK_SPACE, Value
from ckrepo_modules.runners.kernels.arguments import NULL, Argument, value_of

# Such as `.param .u64 .ptr .align 1 x`, or for a struct `.param .align 8 .b8 s[56]`.
_PARAMETER = re.compile(r"\.param\b[^,]*?\.[busf](\d+)\b[^,\[]*(?:\[(\d+)\])?")


def pack(job: Job, argument: Value, names: Mapping[str, Any], address: Callable[[Argument], int]) -> tuple[Values, int]:
    """Its bytes and their alignment. `address` tells where an array or a work space lies."""
    if isinstance(argument, list):
        members, content = [pack(job, member, names, address) for member in argument], b""
        for member, alignment in members:
            content += bytes(-len(content) % alignment) + member.tobytes()
        alignment = max(alignment for _, alignment in members)
        return np.frombuffer(content + bytes(-len(content) % alignment), np.uint8), alignment
    if argument.kind in (None, NULL, WORK_SPACE):
        return np.array([0 if argument.kind == NULL else address(argument)], np.uint64), 8
    value = value_of(job, argument, names)
    if str(argument.kind).endswith("3"):  # unlike OpenCL's, it is not padded
        return value[:3], value.itemsize
    return value, min(value.nbytes, 16)


def parameter_sizes(ptx: str, symbol: str) -> list[int] | None:
    """In bytes. The PTX has them without a driver. None if it lacks that kernel."""
    if not (entry := re.search(rf"\.entry\s+{re.escape(symbol)}\s*\(([^)]*)\)", ptx)):
        return None
    return [int(bits) // 8 * int(count or 1) for bits, count in _PARAMETER.findall(entry[1])]


def check_sizes(kernel: str, sizes: Sequence[int] | None, values: Sequence[Values]) -> None:
    """The driver would read as many bytes as the kernel takes, whatever it is given."""
    if sizes is None:
        return
    if len(sizes) != len(values):
        raise PointFailure("launch_failed", f"{kernel} takes {len(sizes)} arguments, but 'args' lists {len(values)}")
    for place, (size, value) in enumerate(zip(sizes, values, strict=True), 1):
        if size != value.nbytes:
            raise PointFailure(
                "launch_failed", f"argument {place} of {kernel} has {size} bytes, but 'args' gives it {value.nbytes}"
            )
