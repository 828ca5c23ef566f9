"""Makes the dict programs and the jobs of one call. Configurations with the same source text share a program."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ck_lite.kernel_tuner.arguments import Arguments
from ck_lite.kernel_tuner.kernel import BLOCK, GRID, SHARED, Kernel, Params
from ckrepo import CkError
from ckrepo.settings import load_settings
from ckrepo_modules.device.description import HOST, Device
from ckrepo_modules.device.selection import all_backends, choose_devices, find_devices
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.protocol import Measurement, Protocol
from ckrepo_modules.program.description.model import Job, Problem, Program
from ckrepo_modules.program.loader import load_inline_program
from ckrepo_modules.program.runner import find_runner

VARIANT = "kernel"

# Kernel Tuner may build with nvcc, whose sources include these. NVRTC lacks or refuses them, and has their functions.
_STAND_INS = dict.fromkeys(("assert.h", "cuda.h", "cuda_runtime.h", "math.h", "stdio.h", "stdlib.h"), "")
_STAND_INS["stdint.h"] = "#include <cuda/std/cstdint>\n" + "".join(
    f"using cuda::std::{sign}int{bits}_t;" for sign in ("", "u") for bits in (8, 16, 32, 64, "ptr")
)
_STAND_INS["cub/cub.cuh"] = "".join(
    f"#include <cub/{level}/{level}_{part}.cuh>\n"
    for level in ("warp", "block")
    for part in ("exchange", "load", "reduce", "scan", "store")
)


class Translation:
    def __init__(self, kernel: Kernel, arguments: Arguments, device: Device, folder: Path) -> None:
        self.kernel, self.arguments, self.device, self._folder = kernel, arguments, device, folder
        self._programs: dict[tuple[str, str], Program] = {}
        self._outdated: list[Program] = []  # workers know a program by its id, so it must stay alive
        if kernel.runner != "cuda" and (kernel.smem_args or arguments.constants):
            raise CkError(f"'{'smem_args' if kernel.smem_args else 'cmem_args'}' is only for CUDA kernels")

    def job(self, params: Params) -> Job:
        name, text, tuning = self.kernel.configure(params)
        if (name, text) not in self._programs:
            description = self.describe(name, text, tuning)
            self._programs[name, text] = load_inline_program(description, VARIANT, name, self._folder)
        program = self._programs[name, text]
        return Job(program, program.variants[VARIANT], Problem({}), tuning, self.device)

    def measure(self, params: Params, executor: Executor, protocol: Protocol) -> Measurement:
        while True:
            ((_, measurement),) = executor.measure([[self.job(params)]], protocol)
            if not self.arguments.learn_from(measurement.message):
                return measurement
            self._outdated += self._programs.values()
            self._programs.clear()

    def describe(self, name: str, text: str, tuning: dict[str, Any]) -> dict[str, Any]:
        """The dict program, with this configuration as its default."""
        kernel, arguments, file = self.kernel, self.arguments, self.kernel.file_name(text)
        tune = {key: [value] for key, value in tuning.items()}
        variant = {"runner": kernel.runner, "source": file, "options": kernel.options, "tune": tune}
        sources = {file: text}
        own: dict[str, Any]
        launch = {"kernel": name, "args": arguments.args}
        if kernel.runner == "cuda":
            own = {"launch": launch | {"grid": GRID, "block": BLOCK, "shared_memory": SHARED}}
            own["constants"] = arguments.constants
            sources |= {header: stand_in for header, stand_in in _STAND_INS.items() if header in text}
        elif kernel.runner == "opencl":
            own = {"launch": launch | {"global": list(map("*".join, zip(GRID, BLOCK, strict=True))), "local": BLOCK}}
        else:
            own = self._call(name, text, file)
        program = {"sources": sources, "arrays": arguments.arrays, "variants": {VARIANT: variant | own}}
        return program | arguments.judges

    def _call(self, name: str, text: str, file: str) -> dict[str, Any]:
        """Kernel Tuner passes scalars by value, also to Fortran, and takes the function's value as its time."""
        returns_nothing = re.search(
            rf"\b(void|subroutine)\s+{re.escape(name.partition('<')[0])}\b", text, re.IGNORECASE
        )
        return {
            "call": name,
            "args": [f"value({argument})" for argument in self.arguments.args],
            "returns": None if returns_nothing else "time_ms",
            "compiler": self.kernel.compiler,
        }


def find_device(kernel: Kernel, device: int, platform: int) -> Device:
    """With both numbers 0, the one that every command of ck-lite's takes."""
    if (backend := find_runner(kernel.runner).backend) == HOST:
        return choose_devices([], [])[0]
    wishes = (load_settings().device or "").split(",")[:1]
    if device or platform:
        devices = [one for one in find_devices(all_backends()) if backend in one.backends]
        devices.sort(key=lambda one: one.backends[backend])
        if backend == "opencl":
            name = _numbered(dict.fromkeys(one.facts["platform"] for one in devices), platform, "platform")
            devices = [one for one in devices if one.facts["platform"] == name]
        wishes = [str(_numbered(devices, device, "device").index)]
    return choose_devices(list(filter(None, wishes)), [backend])[0]


def _numbered(items: Iterable[Any], number: int, key: str) -> Any:
    if not 0 <= number < len(items := list(items)):
        raise CkError(f"{key}={number} does not exist: there are {len(items)}, counted from 0")
    return items[number]
