"""The Python runner: a function, timed in the worker."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from ckrepo_modules.program.description.reader import Function
from ckrepo_modules.program.description.schema import Array
from ckrepo_modules.program.runner import Job, Launcher, Reader, Runner, Section, Trial
from ckrepo_modules.runners.environment import installed_packages, run_variables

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

    def has_setup(self, settings: PythonSettings) -> bool:
        return settings.setup is not None

    def compiler(self, job: Job) -> str:
        return f"Python {job.device.host['python']}"

    def toolchain(self, job: Job) -> object:
        return job.device.host["python"], installed_packages(), run_variables(job)

    def start(self, job: Job, data: "JobData") -> Trial:
        from ckrepo_modules.runners.python.trial import PythonTrial

        return PythonTrial(job, data)

    def launcher(self, job: Job, data: "JobData") -> Launcher | None:
        from ckrepo_modules.runners.python.launcher import python_launcher

        return python_launcher(data)


class LibraryRunner(PythonRunner):
    """The function gets the arrays of the library that `imports` names, on the GPU if there is one."""

    backend, also_on_host = "cuda", True

    def may_change_worker(self, job: Job) -> bool:
        """A baseline is trusted as the reference is. Every search runs it, and a new worker's import takes seconds."""
        return not job.variant.baseline

    def compiler(self, job: Job) -> str:
        return f"{self.imports[0]} {sys.modules[self.imports[0]].__version__}"

    def start(self, job: Job, data: "JobData") -> Trial:
        from ckrepo_modules.program.data.libraries import find_library
        from ckrepo_modules.runners.python.library_trial import LibraryTrial

        return LibraryTrial(job, data, find_library(self.imports[0], job.device.backends.get(self.backend)))

    def launcher(self, job: Job, data: "JobData") -> Launcher | None:
        from ckrepo_modules.program.data.libraries import find_library
        from ckrepo_modules.runners.python.launcher import library_launcher

        return library_launcher(data, find_library(self.imports[0], job.device.backends.get(self.backend)))


class TorchRunner(LibraryRunner):
    imports, library = ("torch",), "torch"


class CupyRunner(LibraryRunner):
    imports, library, also_on_host = ("cupy",), "cupy", False


class JaxRunner(LibraryRunner):
    imports = ("jax",)
    launcher = Runner.launcher  # none, since its arrays cannot be written
