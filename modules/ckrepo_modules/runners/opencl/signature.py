"""Holds a launch's arguments against the kernel's parameters. A driver checks only their sizes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ckrepo_modules.backends.opencl.parameters import Parameter
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.runners.opencl.settings import LOCAL, Launch


class Signatures:
    """A job's arguments, each beside the parameter that takes it."""

    def __init__(self, data: JobData, launches: Sequence[Launch], parameters: Mapping[str, list[Parameter]]) -> None:
        self._data = data
        self._pairs = [
            (launch.kernel, parameter, argument)
            for launch in launches
            for parameter, argument in zip(parameters.get(launch.kernel, ()), launch.arguments, strict=False)
        ]

    def objection(self) -> str | None:
        return self.misfit(strictly=False) or self._never_written()

    def misfit(self, *, strictly: bool) -> str | None:
        """The first argument that cannot be meant. `strictly` also names an array that is read as another type."""
        for kernel, parameter, (kind, text) in self._pairs:
            if kind is None:
                dtype = self._data.layout(text)[1]
                declared, actual = parameter.dtype or _real(dtype), _real(dtype)
                # It would read past the end, and crash before anything could be said.
                too_short = (declared, actual) == ("float64", "float32") and self._holds_data(text)
                fits = parameter.kind == "array" and not too_short and not (strictly and declared != actual)
                given = f"{text}, an array of {dtype}"
            elif kind == LOCAL:
                fits, given = parameter.kind == LOCAL, f"{kind}({text})"
            else:
                name = self._data.job.type_named(kind)
                same_kind = ("float" in name) == ("float" in (parameter.dtype or name)) or parameter.type[-1].isdigit()
                is_null = parameter.kind == "array" and text == "0"
                fits, given = is_null or (parameter.kind == "scalar" and same_kind), f"{kind}({text})"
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


def _real(dtype: np.dtype[Any]) -> str:
    """The type by which a kernel reads such elements."""
    return "uint8" if dtype.kind == "b" else np.empty(0, dtype).real.dtype.name
