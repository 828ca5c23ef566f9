"""An OpenCL variant's keys, and what they come to for one job."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import field

from ckrepo_modules.program.description.reader import Function
from ckrepo_modules.program.description.schema import Array, Formula, as_list
from ckrepo_modules.program.runner import Job, Reader, Section
from ckrepo_modules.runners.kernels.arguments import Argument, read_argument
from ckrepo_modules.runners.kernels.keys import read_defines
from ckrepo_modules.runners.kernels.settings import KernelSettings, read_kernel_settings


class LaunchKeys(Section):
    kernel: str
    args: list[Formula | None]
    global_: list[Formula] | Formula = field(name="global")
    local: list[Formula] | Formula | None = None
    when: Formula = True
    defines: dict[str, Any] | list[str] = {}


class OpenClKeys(Section):
    source: str
    launch: list[LaunchKeys] | LaunchKeys
    defines: dict[str, Any] | list[str] = {}
    options: list[Any] | str = []
    local_memory: Formula = 0
    rewrite_binary: str | None = None


class Launch(NamedTuple):
    kernel: str
    arguments: list[Argument]
    global_size: list[Formula]
    local_size: list[Formula] | None
    when: Formula
    defines: dict[str, Formula]


@dataclass(frozen=True)
class Settings(KernelSettings):
    launches: list[Launch]
    local_memory: Formula
    rewrite_binary: Function | None


def read_settings(keys: OpenClKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
    rewrite = reader.function(keys.rewrite_binary, "rewrite_binary") if keys.rewrite_binary else None
    reader.expression(keys.local_memory, "local_memory")
    shared = read_kernel_settings(keys, lambda launch, key: _read_launch(launch, arrays, reader, key), reader)
    return Settings(**vars(shared), local_memory=keys.local_memory, rewrite_binary=rewrite)


def _read_launch(keys: LaunchKeys, arrays: Mapping[str, Array], reader: Reader, key: str) -> Launch:
    global_size, local_size = as_list(keys.global_), None if keys.local is None else as_list(keys.local)
    reader.expressions(global_size, f"{key}.global", arrays)
    reader.expressions(local_size or (), f"{key}.local", arrays)
    reader.expression(keys.when, f"{key}.when", arrays)
    if not 1 <= len(global_size) <= 3 or len(local_size or global_size) != len(global_size):
        raise reader.error(key, "'global' and 'local' must list the same number of sizes, from one to three")
    arguments = [
        read_argument(str(text), arrays, reader, f"{key}.args[{index}]") for index, text in enumerate(keys.args)
    ]
    defines = read_defines(keys.defines, reader, f"{key}.defines")
    return Launch(keys.kernel, arguments, global_size, local_size or None, keys.when, defines)


def work_group_objection(job: Job, local_size: tuple[int, ...]) -> str | None:
    most, sides = job.device.facts["max_work_group_size"], job.device.facts["max_work_item_sizes"]
    if math.prod(local_size) > most:
        return f"a work-group of {math.prod(local_size)} items is beyond the device's limit of {most}"
    if any(side > limit for side, limit in zip(local_size, sides, strict=False)):
        return f"a work-group of {list(local_size)} is beyond the device's limit of {sides}"
    return None


def local_memory_objection(job: Job, size: int) -> str | None:
    limit = job.device.facts["local_mem_size"]
    return f"{size:,} bytes of local memory are beyond the device's limit of {limit:,}" if size > limit else None
