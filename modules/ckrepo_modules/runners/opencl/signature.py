"""Holds a launch's arguments against the kernel's parameters. A driver checks only their sizes."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ckrepo_modules.backends.opencl.parameters import Parameter
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.dtypes import Values
from ckrepo_modules.runners.kernels.arguments import LOCAL, NULL, value_of
from ckrepo_modules.runners.opencl.settings import Launch


class Signatures:
    """A job's arguments, each beside the parameter that takes it."""

    def __init__(self, data: JobData, launches: Iterable[tuple[Launch, list[Parameter]]]) -> None:
        self._data = data
        self._pairs = [
            (launch.kernel, parameter, argument)
            for launch, parameters in launches
            for parameter, argument in zip(parameters, launch.arguments, strict=False)
        ]

    def objection(self) -> str | None:
        return self.misfit(strictly=False) or self._never_written()

    def misfit(self, *, strictly: bool) -> str | None:
        """The first argument that cannot be meant. `strictly` also names an array that is read as another type."""
        for kernel, parameter, argument in self._pairs:
            (kind, text), given = argument, str(argument)
            if kind is None:
                dtype = self._data.layout(text)[1]
                declared, actual = parameter.dtype or _real(dtype), _real(dtype)
                # It would read past the end, and crash before anything could be said.
                too_short = (declared, actual) == ("float64", "float32") and self._holds_data(text)
                fits = parameter.kind == "array" and not too_short and not (strictly and declared != actual)
                given = f"{text}, an array of {dtype}"
            elif kind in (LOCAL, NULL):
                fits = parameter.kind == (LOCAL if kind == LOCAL else "array")
            elif parameter.kind == "scalar":
                fits = _is_same_kind(parameter, value_of(self._data.job, argument, self._data.names_and_lengths))
            else:
                fits = parameter.kind == "array" and text == "0"
            if not fits:
                declared = f"{'__local ' * (parameter.kind == LOCAL)}{parameter.type} {parameter.name}"
                return f"{kernel} takes `{declared}`, and 'args' gives it {given}"
        return None

    def _holds_data(self, name: str) -> bool:
        """Work space can have any type, and a lone element may stand in for an unused pointer."""
        return not self._data.job.variant.arrays[name].scratch and math.prod(self._data.layout(name)[0]) > 1

    def _never_written(self) -> str | None:
        for name in self._data.outputs:
            takers = [(kernel, parameter) for kernel, parameter, argument in self._pairs if argument == (None, name)]
            if takers and all(parameter.is_const for _, parameter in takers):
                kernel, parameter = takers[0]
                declared = f"const {parameter.type} {parameter.name}"
                return f"{kernel} takes the output {name} as `{declared}`; check the order of 'args'"
        return None


def _is_same_kind(parameter: Parameter, value: Values) -> bool:
    """Whether the kernel reads the numbers that were given. One scalar may carry a whole vector's bits."""
    if parameter.dtype is None:
        return True
    given, count = _real(value.dtype), value.size * (2 if value.dtype.kind == "c" else 1)
    if count == 1 and parameter.width > 1:
        return value.nbytes == parameter.width * np.dtype(parameter.dtype).itemsize
    same_elements = count == 1 or value.nbytes // count == np.dtype(parameter.dtype).itemsize
    return ("float" in given) == ("float" in parameter.dtype) and count == parameter.width and same_elements


def _real(dtype: np.dtype[Any]) -> str:
    """The type by which a kernel reads such elements."""
    return {"bool": "uint8", "bfloat16": "uint16"}.get(dtype.name) or np.empty(0, dtype).real.dtype.name
