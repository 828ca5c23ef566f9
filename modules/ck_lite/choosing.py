"""Answers `ck_lite.choose`. A new size alone needs neither the program read again nor its devices found again."""

from pathlib import Path
from typing import Any

from ck_lite.remembered import Program, address_of, remembered
from ckrepo import CkError
from ckrepo.actions import read_signature
from ckrepo.dispatch import perform
from ckrepo.errors import describe_os_error
from ckrepo.registry import refresh_registry
from ckrepo.request import ADDRESS_KEYS, COMMON, read_target
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.device.description import Device
from ckrepo_modules.engine.executor import LocalExecutor
from ckrepo_modules.program.description import model
from ckrepo_modules.run.choose import answer_of, choose
from ckrepo_modules.run.executors import open_executors
from ckrepo_modules.run.flags import ProgramFlags, open_program
from ckrepo_modules.run.sweep import Sweep

_FLAGS = {*ADDRESS_KEYS, *COMMON.flags, *read_signature(choose).flags}


def read_program(program: Program, _: object = None) -> model.Program:
    refresh_registry()
    address = address_of(program)
    flags = ProgramFlags(path=Path(address["path"]) if "path" in address else None, program=address.get("program"))
    try:
        return open_program(read_target(address), flags)
    except OSError as error:
        raise CkError(describe_os_error(error)) from error


def _with_devices(program: Program, _: object) -> tuple[model.Program, list[Device]]:
    opened = read_program(program)
    with open_executors(opened, ProgramFlags()) as executors:
        return opened, [executor.device for executor in executors]


def look_up(program: Program, keys: dict[str, Any]) -> dict[str, Any]:
    if _FLAGS.isdisjoint(keys) and all(value is not None for value in keys.values()):
        opened, devices = remembered(_with_devices, program, {})
        if keys.keys() <= opened.params.keys() and not opened.reads_dataset:
            sweep = Sweep(opened, ProgramFlags(), keys)
            return {"return": 0, **answer_of(sweep, list(map(LocalExecutor, devices)), ObjectiveFlags())}
    return perform({**keys, "action": "choose", **address_of(program)})
