"""The keys that OpenCL and CUDA variants share."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ckrepo_modules.common.digests import digest_of, file_digest
from ckrepo_modules.common.expressions import UnknownNameError
from ckrepo_modules.program.description.schema import Formula, as_list
from ckrepo_modules.program.runner import Job, Reader
from ckrepo_modules.runners.kernels.includes import Source, read_source
from ckrepo_modules.runners.kernels.keys import read_defines, read_options


@dataclass(frozen=True)
class KernelSettings:
    source: Source
    digest: str  # of all the files that go into the binary
    launches: list[Any]
    defines: dict[str, Formula]
    options: list[str]

    def text_with(self, macros: tuple[tuple[str, str], ...]) -> str:
        """They are lines of the source, since a -D option cannot hold a space."""
        return "".join(f"#define {name} {value}\n" for name, value in macros) + f"{self.source.text}\n"


def read_kernel_settings(keys: Any, read_launch: Callable[[Any, str], Any], reader: Reader) -> KernelSettings:
    """The variant's other files must have been read. `read_launch` gets a launch's keys, and its place."""
    options = read_options(as_list(keys.options), reader)
    source = read_source(reader.file(keys.source, "source"), options, reader)
    defines = read_defines(keys.defines, reader, "defines")
    if not (listed := as_list(keys.launch)):
        raise reader.error("launch", "list at least one kernel")
    launches = [read_launch(launch, f"launch[{index}]") for index, launch in enumerate(listed)]
    # Not the text alone: a header that a macro names is left to the compiler.
    digests = [file_digest(path) for _, path in sorted(reader.files.items())]
    digest = digest_of(source.text, source.outside, options.folders, digests)
    return KernelSettings(source, digest, launches, defines, options.words)


def launches_of(job: Job) -> list[Any]:
    """All but those that are known not to run."""

    def may_run(launch: Any) -> bool:
        with suppress(UnknownNameError):  # it names an array, which only the worker has
            return bool(job.value(launch.when))
        return True

    return list(filter(may_run, job.variant.settings.launches))
