"""What the runners share whose builds give a CUDA binary, which ck-lite then launches itself."""

from abc import abstractmethod
from contextlib import suppress
from typing import Any

from ckrepo_modules.backends.cuda.binary import Binary
from ckrepo_modules.common.expressions import UnknownNameError
from ckrepo_modules.program.runner import Job, Launcher, PointFailure, Runner, Trial
from ckrepo_modules.runners.cuda.inspection import disassemble, resources_of
from ckrepo_modules.runners.cuda.job import RESOURCE_METRICS, kernel_name, shared_memory_objection
from ckrepo_modules.runners.cuda.settings import Launch


class BinaryRunner(Runner):
    backend = "cuda"
    is_isolated = True
    metrics = RESOURCE_METRICS

    @abstractmethod
    def binary(self, job: Job) -> Binary:
        """From the cache, or else built now. It opens no device."""

    @abstractmethod
    def launches(self, job: Job, binary: Binary) -> list[Launch]: ...

    def constants(self, job: Job) -> dict[str, str]:
        """Each `__constant__` variable, with the array that fills it."""
        return {}

    def build(self, job: Job) -> dict[str, Any]:
        binary = self.binary(job)
        if not binary.cubin:
            raise PointFailure("build_failed", "its options give no machine code; leave out -dlto and -arch=compute_*")
        rows = resources_of(job, binary, self.launches(job, binary))
        objection = shared_memory_objection(job, max((row["shared_bytes"] for row in rows), default=0))
        return {"log": binary.log, "resources": rows, "objection": objection}

    def check_launches(self, job: Job) -> None:
        from ckrepo_modules.runners.cuda.arguments import check_sizes, pack, parameter_sizes

        binary = self.binary(job)
        for launch in self.launches(job, binary):
            with suppress(UnknownNameError):  # it names an array's length, which only a run has
                name = kernel_name(job, launch)
                values = [pack(job, argument, job.names, lambda _: 0)[0] for argument in launch.arguments]
                check_sizes(name, parameter_sizes(binary.ptx, binary.symbols[name]), values)

    def listing(self, job: Job, kind: str) -> str | None:
        binary = self.binary(job)
        return binary.ptx if kind == "ptx" else disassemble(binary.cubin) if kind == "sass" else None

    def start(self, job: Job, data: Any) -> Trial:
        from ckrepo_modules.runners.cuda.trial import CudaTrial

        binary = self.binary(job)
        return CudaTrial(data, binary, self.launches(job, binary), self.constants(job))

    def launcher(self, job: Job, data: Any) -> Launcher:
        from ckrepo_modules.runners.cuda.launcher import CudaLauncher

        return CudaLauncher(self.start(job, data))  # type: ignore[arg-type]
