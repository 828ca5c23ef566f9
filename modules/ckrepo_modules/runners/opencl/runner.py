"""The OpenCL runner. What needs a driver is imported only in the worker."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ckrepo_modules.backends.opencl.variables import driver_variables
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.expressions import UnknownNameError
from ckrepo_modules.program.description.schema import Array
from ckrepo_modules.program.runner import Job, Reader, Runner, Trial
from ckrepo_modules.runners.opencl import settings
from ckrepo_modules.runners.opencl.settings import OpenClKeys, Settings

if TYPE_CHECKING:
    from ckrepo_modules.program.data.arrays import JobData


class OpenClRunner(Runner):
    Keys = OpenClKeys
    backend = "opencl"
    metrics = ("kernel_work_group_size",)

    def read(self, keys: OpenClKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
        return settings.read_settings(keys, arrays, reader)

    def objection(self, job: Job) -> str | None:
        own: Settings = job.variant.settings
        if not job.device.facts["fp64"] and any(job.dtype(name) == "float64" for name in job.variant.arrays):
            return "the device has no double precision"
        for launch in own.launches:
            with suppress(UnknownNameError):  # it names an array, which only the worker has
                if not job.value(launch.when):
                    continue
                local_size = tuple(map(job.size, launch.local_size or ()))
                passed = sum(job.size(size) for kind, size in launch.arguments if kind == settings.LOCAL)
                if reason := settings.work_group_objection(job, local_size) or settings.local_memory_objection(
                    job, passed
                ):
                    return reason
        return settings.local_memory_objection(job, job.size(own.local_memory))

    def options(self, job: Job) -> str:
        defined = [f"-D{name}={value}" for name, value in settings.macros(job).items()]
        return " ".join([*defined, *job.variant.settings.options])

    def compiler(self, job: Job) -> str:
        return f"{job.device.facts['platform']} {job.device.facts['driver']}"

    def toolchain(self, job: Job) -> object:
        return digest_of(driver_variables(), job.device.facts.get("clock"))

    def build_id(self, job: Job) -> str:
        return digest_of(job.variant.settings.digest, self.options(job), job.device.model, driver_variables())

    def build(self, job: Job) -> dict[str, Any]:
        from ckrepo_modules.runners.opencl.build import built_and_report

        return built_and_report(job, self.build_id(job))[1]

    def start(self, job: Job, data: "JobData") -> Trial:
        from ckrepo_modules.runners.opencl.build import built_and_report
        from ckrepo_modules.runners.opencl.trial import OpenClTrial

        return OpenClTrial(job, data, built_and_report(job, self.build_id(job))[0])
