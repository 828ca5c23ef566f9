"""The Python runner: a function, timed in the worker."""

import sysconfig
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ckrepo_modules.program.description.reader import Function
from ckrepo_modules.program.description.schema import Array
from ckrepo_modules.program.runner import Job, Reader, Runner, Section, Trial
from ckrepo_modules.runners.environment import run_variables

if TYPE_CHECKING:
    from ckrepo_modules.program.data.arrays import JobData


class PythonKeys(Section):
    function: str
    setup: str | None = None


class PythonSettings(NamedTuple):
    function: Function
    setup: Function | None


class PythonRunner(Runner):
    Keys = PythonKeys
    metrics = ()

    def read(self, keys: PythonKeys, arrays: Mapping[str, Array], reader: Reader) -> PythonSettings:
        setup = reader.function(keys.setup, "setup") if keys.setup else None
        return PythonSettings(reader.function(keys.function, "function"), setup)

    def compiler(self, job: Job) -> str:
        return f"Python {job.device.host['python']}"

    def toolchain(self, job: Job) -> object:
        return job.device.host["python"], _installed_packages(), run_variables(job)

    def start(self, job: Job, data: "JobData") -> Trial:
        from ckrepo_modules.runners.python_trial import PythonTrial

        return PythonTrial(job, data)


@cache
def _installed_packages() -> str:
    """A function's speed is mostly that of its libraries, so an upgrade means measuring again."""
    return " ".join(sorted(path.stem for path in Path(sysconfig.get_path("platlib")).glob("*.dist-info")))
