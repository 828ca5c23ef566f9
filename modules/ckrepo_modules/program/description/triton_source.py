"""The source of a `@triton.jit` function that a dict program was given. Triton compiles from a file's text."""

import ast
import inspect
from textwrap import dedent
from types import ModuleType
from typing import Any

from ckrepo import CkError


def is_triton_kernel(value: Any) -> bool:
    return type(value).__module__.startswith("triton.") and hasattr(value, "fn")


def triton_source(kernel: Any) -> str:
    """With the modules, constants and other kernels that it names. Its own definition comes last."""
    parts: dict[str, str] = {}

    def add(name: str, value: Any) -> None:
        if isinstance(value, ModuleType):
            parts[name] = f"import {value.__name__} as {name}"
        elif is_triton_kernel(value):
            parts[name], function = "", value
            while is_triton_kernel(function):
                function = function.fn
            text = _without_autotune(dedent(inspect.getsource(function)))
            visible = function.__globals__ | inspect.getclosurevars(function).nonlocals
            for used in (node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)):
                if used in visible and used not in parts:
                    add(used, visible[used])
            del parts[name]
            parts[name] = text if name == function.__name__ else f"{text}\n{name} = {function.__name__}"
        elif type(value).__name__ == "constexpr" and isinstance(value.value, int | float | str):
            parts[name] = f"import triton.language\n{name} = triton.language.constexpr({value.value!r})"
        elif getattr(value, "__module__", "").startswith("triton") and hasattr(value, "__name__"):
            parts[name] = f"from {value.__module__} import {value.__name__} as {name}"

    innermost = kernel
    while is_triton_kernel(innermost):
        innermost = innermost.fn
    try:
        add(innermost.__name__, kernel)
    except OSError as error:
        raise CkError(f"the source of {innermost.__name__} cannot be found; put it in a file") from error
    return "\n\n".join(parts.values()) + "\n"


def _without_autotune(text: str) -> str:
    """The program's `tune` takes its place, and its list of configurations need not travel."""
    definition: Any = ast.parse(text).body[0]
    definition.decorator_list = [one for one in definition.decorator_list if "autotune(" not in ast.unparse(one)]
    return ast.unparse(definition)
