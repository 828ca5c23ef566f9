"""Calls a Python variant on an application's arrays."""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from ckrepo_modules.common.user_code import call_guarded, wanted_names
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.dtypes import as_bytes
from ckrepo_modules.program.data.expected import by_output
from ckrepo_modules.program.data.libraries import Library, lies_in
from ckrepo_modules.program.runner import Launcher
from ckrepo_modules.runners.python.background import finished


def _caller(data: JobData) -> Callable[[dict[str, Any]], Any]:
    """`setup` runs in each call, since it may depend on the inputs' values."""
    variant = data.job.variant
    function = data.function(variant.settings.function)
    setup = variant.settings.setup and data.function(variant.settings.setup)
    usual = None if setup else wanted_names(function, ChainMap(variant.arrays, data))  # type: ignore[arg-type]

    def call(arrays: dict[str, Any]) -> Any:
        offered: Any = ChainMap(arrays, data)  # type: ignore[arg-type]
        if setup:
            made = call_guarded(setup, {name: offered[name] for name in wanted_names(setup, offered)})
            offered = offered.new_child(made or {})
        names = wanted_names(function, offered) if usual is None else usual
        return call_guarded(function, {name: offered[name] for name in names})

    return call


def _store(results: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """A result may be a view of another output, which must be read before it is overwritten."""

    def apart(name: str, values: Any) -> Any:
        if any(lies_in(values, arrays[other]) for other in results if other != name):
            return values.clone() if hasattr(values, "clone") else values.copy()
        return values

    for name, values in {name: apart(name, values) for name, values in results.items()}.items():
        arrays[name][...] = values


def python_launcher(data: JobData) -> Launcher:
    call = _caller(data)

    def launch(arrays: dict[str, Any], _: Any) -> None:
        if (result := finished(call(arrays))) is not None:
            whole = arrays | dict(result) if isinstance(result, Mapping) else result
            _store(by_output(data, whole, data.job.variant.name), arrays)

    return launch


def library_launcher(data: JobData, library: Library) -> Launcher:
    """It takes the library's own arrays, or else buffers."""
    call, module = _caller(data), library.module
    own, without_gradients = getattr(module, "Tensor", None) or module.ndarray, getattr(module, "no_grad", nullcontext)

    def viewed(name: str, buffer: Any) -> Any:
        shape, dtype = data.layout(name)
        content = as_bytes(buffer) if isinstance(buffer, np.ndarray) else buffer
        return library.view(content[: math.prod(shape) * dtype.itemsize], shape, dtype)

    def launch(buffers: dict[str, Any], _: Any) -> None:
        with library.in_use(wide=True), without_gradients():
            arrays = {name: one if isinstance(one, own) else viewed(name, one) for name, one in buffers.items()}
            if (result := call(arrays)) is not None:
                returned = result if isinstance(result, Mapping) else {data.outputs[0]: result}
                shaped = {
                    name: values.reshape(arrays[name].shape) if isinstance(values, own) else values
                    for name, values in returned.items()
                    if name in data.outputs
                }
                _store(shaped, arrays)

    return launch
