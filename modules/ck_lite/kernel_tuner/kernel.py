"""What Kernel Tuner's arguments say of a kernel, and what they come to for one configuration."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.common.expressions import evaluate

Params = Mapping[str, Any]

# The tunables by which a program's launch follows the configuration.
GRID, BLOCK = ([f"ck_lite_{kind}_{axis}" for axis in "xyz"] for kind in ("grid", "block"))
SHARED = "ck_lite_shared"

_RUNNERS = {"CUDA": "cuda", "CUPY": "cuda", "NVCUDA": "cuda", "OPENCL": "opencl", "C": "native", "FORTRAN": "native"}
_BLOCK_NAMES = ["block_size_x", "block_size_y", "block_size_z"]
_USUAL_BLOCK = (256, 1, 1)
_UNROLLING = "loop_unroll_factor"
_DEVICE_CODE = re.compile(r"__global|__syncthreads\(\)|threadIdx|#include <cuda|cudaMemcpy")
_PATH_OPTION = re.compile(r"(-I|-L|-isystem|-include|--include-path=)\s*(.*)")


@dataclass(frozen=True)
class Kernel:
    name: str
    sources: list[Any]  # text, files or a function that gives the text; the first one includes the others
    problem_size: Any
    grid_div: Sequence[Any]
    lang: str | None
    smem_args: Mapping[str, Any] | None
    compiler: str | None
    compiler_options: Sequence[str]
    defines: Mapping[str, Any] | None
    block_size_names: Sequence[str]

    @cached_property
    def runner(self) -> str:
        if self.lang is None:
            if callable(self.sources[0]):
                raise CkError("give 'lang' with a function that generates the source")
            return "cuda" if "__global__" in self._text else "opencl" if "__kernel" in self._text else "native"
        if (lang := self.lang.upper()) not in _RUNNERS:
            raise CkError(f"lang={self.lang!r} is not supported{suggest(lang, _RUNNERS)}")
        return _RUNNERS[lang]

    @cached_property
    def _files(self) -> list[Path | None]:
        return [Path(one).absolute() if _is_file_name(one) else None for one in self.sources]

    @cached_property
    def _text(self) -> str:
        if not (file := self._files[0]):
            return str(self.sources[0])
        try:
            return file.read_text("utf-8-sig", "replace")
        except OSError as error:
            raise CkError(f"cannot read the source {self.sources[0]}: {error.strerror}") from error

    def block_names(self, params: Params) -> list[str]:
        """With none given, the usual names count in any case of letters."""
        usual = [next((name for name in params if name.lower() == wanted), wanted) for wanted in _BLOCK_NAMES]
        return [*self.block_size_names, *usual[len(self.block_size_names) :]]

    def configure(self, params: Params) -> tuple[str, str, dict[str, Any]]:
        """The kernel's name, its source, and the program's tunables: the macros and the sizes of the launch."""
        names = self.block_names(params)
        block = [int(params.get(name, usual)) for name, usual in zip(names, _USUAL_BLOCK, strict=False)]
        size = self.problem_size(params) if callable(self.problem_size) else self.problem_size
        sides = [_number(side, params) for side in (size if isinstance(size, list | tuple) else [size])]
        if not 1 <= len(sides) <= 3:
            raise CkError(f"'problem_size' must have one to three sizes, not {len(sides)}")
        divisors = [
            params.get(name, 1) if given is None else _number(given, params)
            for name, given in zip(names, self.grid_div, strict=False)
        ]
        if min(divisors) < 1:
            raise CkError(f"the grid's divisors must be at least 1, but are {divisors} for {dict(params)}")
        grid = [-(-side // divisor) for side, divisor in zip([*sides, 1, 1], divisors, strict=False)]
        if self.defines is None:
            macros: dict[str, Any] = dict(
                zip(("grid_size_x", "grid_size_y", "grid_size_z", *names), (*grid, *block), strict=False)
            )
            macros |= {**params, "kernel_tuner": 1}
        else:
            macros = {
                name: value(params) if callable(value) else _substituted(str(value), params)
                for name, value in self.defines.items()
            }
        text = self.sources[0](dict(params)) if callable(self.sources[0]) else self._text
        for name in (name for name in macros if _UNROLLING in name and self.runner == "cuda"):
            pragma = "" if str(macros[name]) == "0" else f"#pragma unroll {macros[name]}"  # it would expand no macro
            text = re.sub(rf"#pragma\s+unroll\s+{name}\b", pragma, text)
        tuning = {
            name: int(one) if isinstance(one, int) else str(one).replace("\n", " ") for name, one in macros.items()
        }
        if self.runner != "native":
            tuning |= dict(zip([*GRID, *BLOCK], [*grid, *block], strict=True))
            tuning[SHARED] = _number((self.smem_args or {}).get("size", 0), params)
        return _substituted(self.name, params), text, tuning

    def file_name(self, text: str) -> str:
        """Its suffix gives the language. Kernel Tuner builds C as C++."""
        file = self._files[0] or Path("kernel")
        if self.runner != "native":
            return file.name if file.suffix else f"{file.name}.{'cu' if self.runner == 'cuda' else 'cl'}"
        if file.suffix.lower().startswith(".f"):
            return file.name
        if (self.lang or "").upper() == "FORTRAN" or re.search(r"fort|ftn|ifx|flang", self.compiler or ""):
            return f"{file.stem}.F90"
        return f"{file.stem}.{'cu' if file.suffix == '.cu' or _DEVICE_CODE.search(text) else 'cc'}"

    @cached_property
    def options(self) -> list[str]:
        """Paths are made absolute, since the build runs elsewhere."""
        folders = dict.fromkeys([Path.cwd(), *(file.parent for file in self._files if file)])
        return [*_with_absolute_paths(iter(self.compiler_options)), *(f"-I{folder}" for folder in folders)]


def _is_file_name(source: Any) -> bool:
    return isinstance(source, os.PathLike) or (isinstance(source, str) and not re.search(r"[\n(){};]", source))


def _with_absolute_paths(options: Iterator[str]) -> Iterator[str]:
    for option in options:
        found = _PATH_OPTION.fullmatch(option)
        yield f"{found[1]}{Path(found[2] or next(options, '')).absolute()}" if found else option


def _substituted(text: str, params: Params) -> str:
    return re.sub(r"\w+", lambda word: str(params.get(word[0], word[0])), text)


def _number(given: Any, params: Params) -> int:
    """From a number, an expression or a function; from a list, the product."""
    if isinstance(given, list | tuple):
        return math.prod(_number(item, params) for item in given)
    return int(given(params) if callable(given) else evaluate(_substituted(str(given), params), {}))
