"""The CUDA runner. What needs NVRTC or the driver is imported only in the worker."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ckrepo_modules.backends.cuda.toolchain import installed_toolchain
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.expressions import UnknownNameError
from ckrepo_modules.program.description.schema import Array
from ckrepo_modules.program.runner import Job, Reader, Runner, Trial
from ckrepo_modules.runners.cuda.job import RESOURCE_METRICS, launches_of, macros_of, names_of, options_of
from ckrepo_modules.runners.cuda.settings import CudaKeys, Settings, read_settings


class CudaRunner(Runner):
    Keys = CudaKeys
    backend = "cuda"
    metrics = RESOURCE_METRICS

    def read(self, keys: CudaKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
        return read_settings(keys, arrays, reader)

    def objection(self, job: Job) -> str | None:
        facts = job.device.facts
        for launch in launches_of(job):
            with suppress(UnknownNameError):
                block, shared = list(map(job.size, launch.block)), job.size(launch.shared_memory)
                sides = zip(block, facts["max_work_item_sizes"], strict=False)
                if math.prod(block) > facts["max_work_group_size"] or any(side > most for side, most in sides):
                    return f"a block of {block} threads is beyond the device's limit of {facts['max_work_group_size']}"
                if shared > (most := facts["max_shared_memory"]):
                    return f"{shared:,} bytes of shared memory are beyond the device's limit of {most:,}"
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

    def build(self, job: Job) -> dict[str, Any]:
        from ckrepo_modules.runners.cuda.build import binary_of, resources_of

        binary = binary_of(job, self.build_id(job))
        return {"log": binary.log, "resources": resources_of(job, binary)}

    def listing(self, job: Job, kind: str) -> str | None:
        from ckrepo_modules.runners.cuda.build import binary_of, disassemble

        binary = binary_of(job, self.build_id(job))
        return {"ptx": lambda: binary.ptx, "sass": lambda: disassemble(binary.cubin)}.get(kind, lambda: None)()

    def start(self, job: Job, data: Any) -> Trial:
        from ckrepo_modules.runners.cuda.build import binary_of
        from ckrepo_modules.runners.cuda.trial import CudaTrial

        return CudaTrial(data, binary_of(job, self.build_id(job)))
