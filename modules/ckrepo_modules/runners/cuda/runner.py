"""The CUDA runner. What needs NVRTC or the driver is imported only in the worker."""

import math
from collections.abc import Mapping
from contextlib import suppress

from ckrepo_modules.backends.cuda.binary import Binary
from ckrepo_modules.backends.cuda.toolchain import installed_toolchain
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.expressions import UnknownNameError
from ckrepo_modules.program.description.schema import Array
from ckrepo_modules.program.runner import Job, Reader
from ckrepo_modules.runners.cuda.binary_runner import BinaryRunner
from ckrepo_modules.runners.cuda.job import macros_of, names_of, options_of, shared_memory_objection
from ckrepo_modules.runners.cuda.settings import CudaKeys, Launch, Settings, read_settings
from ckrepo_modules.runners.kernels.settings import launches_of


class CudaRunner(BinaryRunner):
    Keys = CudaKeys

    def read(self, keys: CudaKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
        return read_settings(keys, arrays, reader)

    def work_groups(self, settings: Settings) -> list[str]:
        return list(map(str, settings.launches[-1].grid))

    def objection(self, job: Job) -> str | None:
        facts = job.device.facts
        for launch in launches_of(job):
            with suppress(UnknownNameError):
                block, shared = list(map(job.size, launch.block)), job.size(launch.shared_memory)
                sides = zip(block, facts["max_work_item_sizes"], strict=False)
                if min(block) < 1 or shared < 0:
                    return f"a block of {block} threads with {shared} bytes of shared memory cannot be launched"
                if math.prod(block) > facts["max_work_group_size"]:
                    return f"a block of {block} threads is beyond the device's limit of {facts['max_work_group_size']}"
                if any(side > most for side, most in sides):
                    return f"a block of {block} threads is beyond the device's limits of {facts['max_work_item_sizes']}"
                if reason := shared_memory_objection(job, shared):
                    return reason
        return None

    def options(self, job: Job) -> str:
        return " ".join([*(f"-D{name}={value}" for name, value in macros_of(job)), *options_of(job)])

    def compiler(self, job: Job) -> str:
        from ckrepo_modules.backends.cuda.nvrtc import version

        return version()

    def toolchain(self, job: Job) -> object:
        return installed_toolchain()

    def build_id(self, job: Job) -> str:
        return digest_of(job.variant.settings.digest, self.options(job), names_of(job), installed_toolchain())

    def binary(self, job: Job) -> Binary:
        from ckrepo_modules.backends.cuda.nvrtc import build_cached

        own: Settings = job.variant.settings
        text = own.text_with(macros_of(job))
        return build_cached(self.build_id(job), text, options_of(job), names_of(job), own.source.headers.staged)

    def launches(self, job: Job, binary: Binary) -> list[Launch]:
        return launches_of(job)

    def constants(self, job: Job) -> dict[str, str]:
        return dict(job.variant.settings.constants)
