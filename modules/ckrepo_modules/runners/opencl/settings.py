"""An OpenCL variant's keys, and what they come to for one job."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import field

from ckrepo.errors import suggest
from ckrepo_modules.common.digests import digest_of, file_digest
from ckrepo_modules.program.description.reader import Function, include_folders
from ckrepo_modules.program.description.schema import DTYPES, Array, Formula, as_list
from ckrepo_modules.program.runner import Job, Reader, Section
from ckrepo_modules.runners.opencl.includes import inline_includes

LOCAL = "local"
_CALL = re.compile(r"(\w+)\((.+)\)", re.DOTALL)


class LaunchKeys(Section):
    kernel: str
    args: list[Formula]
    global_: list[Formula] | Formula = field(name="global")
    local: list[Formula] | Formula | None = None
    when: Formula = True


class OpenClKeys(Section):
    source: str
    launch: list[LaunchKeys] | LaunchKeys
    defines: dict[str, Formula] | list[str] = {}
    options: list[str] | str = []
    local_memory: Formula = 0
    rewrite_binary: str | None = None


class Argument(NamedTuple):
    """An array (`kind` is None), local memory, or a scalar of the type `kind`."""

    kind: str | None
    value: str


class Launch(NamedTuple):
    kernel: str
    arguments: list[Argument]
    global_size: list[Formula]
    local_size: list[Formula] | None
    when: Formula


@dataclass(frozen=True)
class Settings:
    text: str  # with its includes
    digest: str  # of all the files that go into the binary
    launches: list[Launch]
    defines: dict[str, Formula]
    options: list[str]
    local_memory: Formula
    rewrite_binary: Function | None


def read_settings(keys: OpenClKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
    options = as_list(keys.options)
    folders = include_folders([word for option in options for word in option.split()])
    text = inline_includes(reader.file(keys.source, "source"), folders, reader)
    rewrite = reader.function(keys.rewrite_binary, "rewrite_binary") if keys.rewrite_binary else None
    defines: dict[str, Formula] = (
        keys.defines if isinstance(keys.defines, dict) else {name: name for name in keys.defines}
    )
    reader.expressions(defines, "defines")
    reader.expression(keys.local_memory, "local_memory")
    if not (listed := as_list(keys.launch)):
        raise reader.error("launch", "list at least one kernel")
    launches = [_read_launch(launch, arrays, reader, f"launch[{index}]") for index, launch in enumerate(listed)]
    # Not the text alone: a header that a macro names is left to the compiler.
    digest = digest_of(text, rewrite, [file_digest(path) for _, path in sorted(reader.files.items())])
    return Settings(text, digest, launches, defines, options, keys.local_memory, rewrite)


def _read_launch(keys: LaunchKeys, arrays: Mapping[str, Array], reader: Reader, key: str) -> Launch:
    global_size, local_size = as_list(keys.global_), None if keys.local is None else as_list(keys.local)
    reader.expressions(global_size, f"{key}.global", arrays)
    reader.expressions(local_size or (), f"{key}.local", arrays)
    reader.expression(keys.when, f"{key}.when", arrays)
    if not 1 <= len(global_size) <= 3 or len(local_size or global_size) != len(global_size):
        raise reader.error(key, "'global' and 'local' must list the same number of sizes, from one to three")
    arguments = [
        _read_argument(str(text), arrays, reader, f"{key}.args[{index}]") for index, text in enumerate(keys.args)
    ]
    return Launch(keys.kernel, arguments, global_size, local_size or None, keys.when)


def _read_argument(text: str, arrays: Mapping[str, Array], reader: Reader, key: str) -> Argument:
    if text in arrays:
        return Argument(None, text)
    if call := _CALL.fullmatch(text):
        if call[1] != LOCAL and call[1] not in DTYPES:
            reader.element_type(call[1], key)
        reader.expression(call[2], key, arrays)
        return Argument(call[1], call[2])
    reader.expression(text, key, [text])
    if text.isidentifier() and text not in (reader.names or ()):
        raise reader.error(key, f"no array {text!r}{suggest(text, arrays)}")
    raise reader.error(key, f"a scalar needs its type, as in int32({text}) or float32({text})")


def macros(job: Job) -> dict[str, str]:
    values = job.tuning | {name: job.value(formula) for name, formula in job.variant.settings.defines.items()}
    return {name: str(int(value) if isinstance(value, bool) else value) for name, value in values.items()}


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
