"""The Triton runner. Only a build imports Triton."""

import re
from collections.abc import Mapping
from functools import lru_cache

from ckrepo_modules.backends.cuda.binary import Binary, cached_binary
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.device.worker import inherited_environment
from ckrepo_modules.program.description.schema import Array, is_array_file
from ckrepo_modules.program.runner import Job, Reader
from ckrepo_modules.runners.cuda.binary_runner import BinaryRunner
from ckrepo_modules.runners.cuda.settings import WORK_SPACE, Launch, Value
from ckrepo_modules.runners.environment import installed_packages, run_variables
from ckrepo_modules.runners.kernels.arguments import NULL, Argument
from ckrepo_modules.runners.triton.arguments import TYPES, options_of, specialisation_of
from ckrepo_modules.runners.triton.settings import OPTIONS, Settings, TritonKeys, read_settings

_CHANGES_THE_CODE = re.compile(r"TRITON_(?!CACHE_DIR|HOME)\w+|DISABLE_\w+|PTXAS_OPTIONS|(MLIR|LLVM|NVPTX)_\w+")


@lru_cache(maxsize=64)
def _toolchain(job: Job) -> object:
    own = {name: value for name, value in inherited_environment().items() if _CHANGES_THE_CODE.fullmatch(name)}
    return installed_packages(), own, run_variables(job)


@lru_cache(maxsize=64)  # each step from the plan to the launch asks
def _build_id(job: Job) -> str:
    digests = [job.program.digests[file] for file in job.variant.files if not is_array_file(file)]
    code = specialisation_of(job), options_of(job), job.device.facts["compute_capability"]
    return digest_of([job.variant.settings.function, digests], code, _toolchain(job))


class TritonRunner(BinaryRunner):
    Keys = TritonKeys

    def read(self, keys: TritonKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
        return read_settings(keys, arrays, reader)

    def tunables_taken(self, settings: Settings) -> tuple[str, ...]:
        return OPTIONS

    def options(self, job: Job) -> str:
        return " ".join(f"{name}={value}" for name, value in options_of(job).items())

    def compiler(self, job: Job) -> str:
        found = re.search(r"\btriton-(\S+)", installed_packages())
        return f"Triton {found[1]}" if found else "Triton"

    def toolchain(self, job: Job) -> object:
        return _toolchain(job)

    def build_id(self, job: Job) -> str:
        return _build_id(job)

    def work_groups(self, settings: Settings) -> list[str]:
        return list(map(str, settings.grid))

    def binary(self, job: Job) -> Binary:
        def build() -> Binary:
            from ckrepo_modules.runners.triton.build import compile_kernel

            return compile_kernel(job)

        return cached_binary(self.build_id(job), build)

    def launches(self, job: Job, binary: Binary) -> list[Launch]:
        own: Settings = job.variant.settings
        decided, formulas = binary.launch, own.arguments | binary.launch["defaults"]
        grid = [f"({own.grid[0]}) * {decided['blocks']}", *own.grid[1:]]
        blocks = " * ".join(f"({side})" for side in grid)
        arguments: list[Value] = [
            *(Argument(TYPES.get(kind), str(formulas[name])) for name, kind in decided["types"].items()),
            *(
                Argument(WORK_SPACE, f"{blocks} * {size}") if size else Argument(NULL, NULL)
                for size in decided["work_space"]
            ),
        ]
        return [Launch(own.function.name, arguments, grid, [decided["threads"]], decided["shared"], when=True)]
