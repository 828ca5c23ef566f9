"""The command runner.

A command sees only the files that count as its source. So an undeclared file is a plain error, not a stale result.
"""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.program.description.compiler_flags import FLAGS
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.program.description.schema import Array
from ckrepo_modules.program.runner import Job, Reader, Runner, Trial, build_path
from ckrepo_modules.runners.command.arguments import baseline_of, build_steps
from ckrepo_modules.runners.command.settings import CommandKeys, Settings, names_flags, read_settings
from ckrepo_modules.runners.compilers import compiler_version, tool_named
from ckrepo_modules.runners.environment import build_variables, run_variables

if TYPE_CHECKING:
    from ckrepo_modules.program.data.arrays import JobData
    from ckrepo_modules.runners.command.build import Build

# Only these are asked for a version: a build script would take the question for an order to build.
_COMPILER = re.compile(r"(^|[/-])(cc|c\+\+|gcc|g\+\+|clang(\+\+)?|gfortran|nvcc|hipcc|icp?x|ifx|rustc)(-[\d.]+)?$")
_GCC_OR_CLANG = re.compile(r"^\$(CC|CXX|FC)$|(^|[/-])(cc|c\+\+|gcc|g\+\+|clang(\+\+)?|gfortran)(-[\d.]+)?$")


class CommandRunner(Runner):
    Keys = CommandKeys
    is_isolated = runs_commands = True

    def read(self, keys: CommandKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
        return read_settings(keys, arrays, reader)

    def options(self, job: Job) -> str:
        return " && ".join(map(shlex.join, build_steps(job)))

    def compiler(self, job: Job) -> str:
        tools = ["cc" if step[0] in ("make", "cmake") else step[0] for step in build_steps(job) if step]
        versions = (compiler_version(tool) for tool in tools if _COMPILER.search(tool) and not tool.startswith("."))
        return "; ".join(dict.fromkeys(filter(None, versions)))

    def with_flags(self, settings: Settings) -> Settings | None:
        builds = [[*step, f"{{*{FLAGS}}}"] if _GCC_OR_CLANG.search(step[0]) else step for step in settings.builds]
        return replace(settings, builds=builds) if builds != settings.builds else None

    def flag_compiler(self, job: Job) -> list[str]:
        """A script or `make` is taken to hand them to the C compiler."""
        for words, step in zip(job.variant.settings.builds, build_steps(job), strict=False):
            if names_flags([words]):
                return [word for word in step[:2] if _COMPILER.search(word)][:1] or tool_named("$CC")
        return []

    def toolchain(self, job: Job) -> object:
        """The tools themselves are among the files that the build and the run are seen to read."""
        own: Settings = job.variant.settings
        baseline = baseline_of(job) if own.same_as_baseline else None
        compared = baseline and (baseline.variant.source_hash, baseline.tuning)
        building = build_variables(job) if own.builds or own.builds_once else {}
        return building, run_variables(job), compared, _executables(job.program, job.variant.name)

    def build_id(self, job: Job) -> str:
        return self._id_of(job, [*build_steps(job, once=True), *build_steps(job)])

    def _id_of(self, job: Job, steps: list[list[str]]) -> str:
        sources = {name: job.program.digests[name] for name in job.variant.files}
        executables = _executables(job.program, job.variant.name)
        return digest_of(sources, executables, steps, build_variables(job), job.device.host["machine"])

    def build(self, job: Job) -> dict[str, Any]:
        return self._built(job).report(job)

    def start(self, job: Job, data: "JobData") -> Trial:
        from ckrepo_modules.runners.command.trial import CommandTrial

        return CommandTrial(job, data, self._built(job))

    def _built(self, job: Job) -> "Build":
        from ckrepo_modules.runners.command.build import Recipe, find_or_build

        files, once = job.variant.files, build_steps(job, once=True)
        base = find_or_build(job, build_path(self._id_of(job, once)), Recipe(files, once)) if once else None
        return find_or_build(job, build_path(self.build_id(job)), Recipe(files, build_steps(job), base=base))


@lru_cache(maxsize=64)
def _executables(program: Program, variant: str) -> list[str]:
    """`chmod +x` changes no revision, but it mends a command that could not start."""
    return [name for name in program.variants[variant].files if os.access(program.files[name], os.X_OK)]
