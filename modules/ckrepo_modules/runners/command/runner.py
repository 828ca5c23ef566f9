"""The command runner.

A command sees only the files that count as its source. So an undeclared file is a plain error, not a stale result.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ckrepo import timer
from ckrepo.files import staged_directory
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.device.worker import describe_exit
from ckrepo_modules.program.description.layout import nested_root, place_for
from ckrepo_modules.program.description.schema import Array
from ckrepo_modules.program.runner import Job, PointFailure, Reader, Runner, Trial, build_path
from ckrepo_modules.runners.command.settings import (
    CommandKeys,
    Settings,
    arguments_from,
    missing_file_advice,
    read_settings,
)
from ckrepo_modules.runners.environment import build_variables, run_variables

if TYPE_CHECKING:
    from ckrepo_modules.program.data.arrays import JobData

# Only these are asked for a version: a build script would take the question for an order to build.
_COMPILER = re.compile(r"(^|[/-])(cc|c\+\+|gcc|g\+\+|clang(\+\+)?|gfortran|nvcc|hipcc|icp?x|ifx|rustc)(-[\d.]+)?$")
_LOG = ".build-log"
_COMPILED = (b"\x7fELF", b"!<arch>")  # how programs, objects and libraries begin


class CommandRunner(Runner):
    Keys = CommandKeys

    def read(self, keys: CommandKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
        return read_settings(keys, arrays, reader)

    def options(self, job: Job) -> str:
        return " && ".join(map(shlex.join, _build_steps(job)))

    def compiler(self, job: Job) -> str:
        tools = ["cc" if step[0] in ("make", "cmake") else step[0] for step in _build_steps(job) if step]
        paths = (shutil.which(tool) for tool in tools if _COMPILER.search(tool) and not tool.startswith("."))
        return "; ".join(dict.fromkeys(_version(path, Path(path).stat().st_mtime_ns) for path in paths if path))

    def toolchain(self, job: Job) -> object:
        return _tools(job), run_variables()

    def build_id(self, job: Job) -> str:
        sources = {name: job.program.digests[name] for name in job.variant.files}
        return digest_of(sources, _build_steps(job), _tools(job), job.device.host["machine"])

    def build(self, job: Job) -> dict[str, Any]:
        root = build_path(self.build_id(job))
        if not root.exists():
            with suppress(FileExistsError), timer("build"), staged_directory(root) as stage:
                (stage / _LOG).write_text(_build_in(nested_root(stage, job.variant.files), job))
        return {"log": (root / _LOG).read_text()}

    def start(self, job: Job, data: "JobData") -> Trial:
        from ckrepo_modules.runners.command.trial import CommandTrial

        self.build(job)
        return CommandTrial(job, data, build_path(self.build_id(job)))


@cache
def _version(compiler: str, changed: int) -> str:
    """`changed` is its date, which lets an upgrade past the cache."""
    printed = subprocess.run([compiler, "--version"], capture_output=True, text=True, errors="replace", check=False)
    return next((line for line in printed.stdout.splitlines() if re.search(r"\d\.\d", line)), Path(compiler).name)


def _tools(job: Job) -> object:
    """The compiler, and a command from outside the program, by their size and date."""
    own: Settings = job.variant.settings
    names = [name for words in (*own.builds, own.command) for name in arguments_from(words[:1], job.names)[:1]]
    names += ["cc", "c++"] if own.builds else []  # make and CMake call these
    tools = [shutil.which(name) for name in names if not name.startswith(".")]
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, filter(None, tools))]
    return stamps, build_variables() if own.builds else {}


def _build_steps(job: Job) -> list[list[str]]:
    return [arguments_from(words, job.names) for words in job.variant.settings.builds]


def _copy_source(source: Path, copy: Path) -> None:
    """What a build by hand left is dated back, or make would take it for up to date, whatever the source and flags."""
    shutil.copyfile(source, copy).chmod(source.stat().st_mode & 0o777 | 0o200)
    with copy.open("rb") as stream:
        if stream.read(8).startswith(_COMPILED):
            os.utime(copy, (1, 1))


def _build_in(directory: Path, job: Job) -> str:
    directory.mkdir(parents=True, exist_ok=True)
    for name in job.variant.files:
        if not Path(name).is_absolute():
            _copy_source(job.program.checked_file(name), place_for(directory, name))
    log = ""
    for step in _build_steps(job):
        try:
            done = subprocess.run(step, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        except OSError as error:
            raise PointFailure("build_failed", f"cannot start {step[0]!r}: {error.strerror}") from error
        output = done.stdout.decode(errors="replace")
        log += f"$ {shlex.join(step)}\n{output}"
        if done.returncode:
            errors = [line for line in output.splitlines() if re.search(r"\berror\b|No such file|\*\*\*", line)]
            cause = errors[0] if errors else f"{step[0]} {describe_exit(done.returncode)}"
            raise PointFailure("build_failed", cause + missing_file_advice(job, output), log)
    return log.strip()
