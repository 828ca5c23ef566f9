"""A CUDA variant's keys."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ckrepo.errors import suggest
from ckrepo_modules.program.description.commas import with_expressions_whole
from ckrepo_modules.program.description.schema import Array, Formula, as_list
from ckrepo_modules.program.runner import Reader, Section
from ckrepo_modules.runners.kernels.arguments import LOCAL, Argument, read_argument
from ckrepo_modules.runners.kernels.keys import read_template_names
from ckrepo_modules.runners.kernels.settings import KernelSettings, read_kernel_settings

WORK_SPACE = "work space"  # the kind of an argument that points to this many bytes, which the compiler asks for
_STRUCT = re.compile(r"struct\((.+)\)", re.DOTALL)

Value = Argument | list["Value"]  # a list holds the members of a struct


class LaunchKeys(Section):
    kernel: str
    args: list[Formula | None]
    grid: list[Formula] | Formula
    block: list[Formula] | Formula
    shared_memory: Formula = 0
    when: Formula = True


class CudaKeys(Section):
    source: str
    launch: list[LaunchKeys] | LaunchKeys
    defines: dict[str, Any] | list[str] = {}
    options: list[Any] | str = []
    constants: dict[str, str] | list[str] = {}


class Launch(NamedTuple):
    kernel: str  # in C++, with `{expression}` in a template's arguments
    arguments: list[Value]
    grid: list[Formula]
    block: list[Formula]
    shared_memory: Formula
    when: Formula


@dataclass(frozen=True)
class Settings(KernelSettings):
    launches: list[Launch]
    constants: dict[str, str]  # a `__constant__` variable -> the array that fills it
    template_names: frozenset[str]  # as macros they would replace the template's parameters of the same names


def read_settings(keys: CudaKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
    shared = read_kernel_settings(keys, lambda launch, key: _read_launch(launch, arrays, reader, key), reader)
    constants = keys.constants if isinstance(keys.constants, dict) else {name: name for name in keys.constants}
    inputs = [name for name, array in arrays.items() if not array.is_written]
    for symbol, name in constants.items():
        if name not in inputs:
            raise reader.error(f"constants.{symbol}", f"no input array {name!r}{suggest(name, inputs)}")
    places = enumerate(shared.launches)
    templates = (read_template_names(one.kernel, reader, f"launch[{at}].kernel") for at, one in places)
    return Settings(**vars(shared), constants=constants, template_names=frozenset().union(*templates))


def _read_launch(keys: LaunchKeys, arrays: Mapping[str, Array], reader: Reader, key: str) -> Launch:
    grid, block = as_list(keys.grid), as_list(keys.block)
    if not (1 <= len(grid) <= 3 and 1 <= len(block) <= 3):
        raise reader.error(key, "'grid' and 'block' must each list one to three sizes")
    reader.expressions(grid, f"{key}.grid", arrays)
    reader.expressions(block, f"{key}.block")
    reader.expression(keys.shared_memory, f"{key}.shared_memory")
    reader.expression(keys.when, f"{key}.when", arrays)
    arguments = [_read_value(str(text), arrays, reader, f"{key}.args[{place}]") for place, text in enumerate(keys.args)]
    return Launch(keys.kernel, arguments, grid, block, keys.shared_memory, keys.when)


def _read_value(text: str, arrays: Mapping[str, Array], reader: Reader, key: str) -> Value:
    if struct := _STRUCT.fullmatch(text):
        members = with_expressions_whole([member.strip() for member in struct[1].split(",")], "args")
        return [_read_value(member, arrays, reader, key) for member in members]
    if (argument := read_argument(text, arrays, reader, key)).kind == LOCAL:
        raise reader.error(key, "give the bytes of dynamic shared memory as the launch's 'shared_memory'")
    return argument
