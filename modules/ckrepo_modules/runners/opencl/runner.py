"""The OpenCL runner. What needs a driver is imported only in the worker."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ckrepo_modules.backends.opencl.variables import driver_variables
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.expressions import UnknownNameError
from ckrepo_modules.program.description.schema import Array
from ckrepo_modules.program.runner import Job, Launcher, Reader, Runner, build_path
from ckrepo_modules.runners.kernels.arguments import LOCAL
from ckrepo_modules.runners.kernels.options import fill_in
from ckrepo_modules.runners.opencl import settings
from ckrepo_modules.runners.opencl.macros import Macros, builds_of, macros_of
from ckrepo_modules.runners.opencl.settings import OpenClKeys, Settings

if TYPE_CHECKING:
    from ckrepo_modules.program.data.arrays import JobData
    from ckrepo_modules.runners.opencl.trial import OpenClTrial


class OpenClRunner(Runner):
    Keys = OpenClKeys
    backend = "opencl"
    is_isolated = True
    metrics = ("kernel_work_group_size",)

    def read(self, keys: OpenClKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
        return settings.read_settings(keys, arrays, reader)

    def work_groups(self, settings: Settings) -> list[str]:
        last = settings.launches[-1]
        return [f"cdiv({whole}, {part})" for whole, part in zip(last.global_size, last.local_size or (), strict=False)]

    def objection(self, job: Job) -> str | None:
        own: Settings = job.variant.settings
        if not job.device.facts["fp64"] and any(job.dtype(name) == "float64" for name in job.variant.arrays):
            return "the device has no double precision"
        for launch in own.launches:
            with suppress(UnknownNameError):  # it names an array, which only the worker has
                if not job.value(launch.when):
                    continue
                local_size = tuple(map(job.size, launch.local_size or ()))
                passed = sum(job.size(size) for kind, size in launch.arguments if kind == LOCAL)
                if reason := settings.work_group_objection(job, local_size) or settings.local_memory_objection(
                    job, passed
                ):
                    return reason
        return settings.local_memory_objection(job, job.size(own.local_memory))

    def options(self, job: Job) -> str:
        """A launch's own macros follow its kernel's name."""
        shared = macros_of(job)
        words = [*(f"-D{name}={value}" for name, value in shared), *fill_in(job.variant.settings.options, job.names)]
        for macros, launches in builds_of(job).items():
            if own := [f"-D{name}={value}" for name, value in macros if (name, value) not in shared]:
                words += [f"{launches[0].kernel}:", *own]
        return " ".join(words)

    def compiler(self, job: Job) -> str:
        return f"{job.device.facts['platform']} {job.device.facts['driver']}"

    def toolchain(self, job: Job) -> object:
        return digest_of(driver_variables(), job.variant.settings.source.outside, job.device.facts.get("clock"))

    def build_id(self, job: Job) -> str:
        """With several binaries, its directory only marks that all were built."""
        first, *others = ids = list(_build_ids(job).values()) or [digest_of()]
        return digest_of(ids) if others else first

    def build(self, job: Job) -> dict[str, Any]:
        from ckrepo_modules.runners.opencl.build import built_and_report

        reports = [built_and_report(job, macros, build_id)[1] for macros, build_id in _build_ids(job).items()]
        if len(reports) > 1:
            with suppress(OSError):  # a full disk costs only speed
                build_path(self.build_id(job)).mkdir(exist_ok=True)
        return {
            "log": "\n".join(dict.fromkeys(report["log"] for report in reports)).strip(),
            "resources": [kernel for report in reports for kernel in report["resources"]],
        }

    def start(self, job: Job, data: "JobData") -> "OpenClTrial":
        from ckrepo_modules.runners.opencl.build import built_and_report
        from ckrepo_modules.runners.opencl.trial import OpenClTrial

        builds = {macros: built_and_report(job, macros, build_id)[0] for macros, build_id in _build_ids(job).items()}
        return OpenClTrial(job, data, builds)

    def launcher(self, job: Job, data: "JobData") -> Launcher:
        return self.start(job, data).launch_on


@lru_cache(maxsize=64)
def _build_ids(job: Job) -> dict[Macros, str]:
    own: Settings = job.variant.settings
    shared = own.digest, own.rewrite_binary, fill_in(own.options, job.names), job.device.model, driver_variables()
    return {macros: digest_of(shared, macros) for macros in builds_of(job)}
