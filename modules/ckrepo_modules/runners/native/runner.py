"""The native runner: a C, C++ or Fortran function, called in the worker on the engine's buffers."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from ckrepo_modules.common.digests import PICKLED, digest_of
from ckrepo_modules.program.description.compiler_flags import FLAGS
from ckrepo_modules.program.description.layout import nested_root
from ckrepo_modules.program.description.schema import Array, is_array_file
from ckrepo_modules.program.runner import Job, Launcher, Reader, Runner, build_path
from ckrepo_modules.runners.command.settings import names_flags
from ckrepo_modules.runners.compilers import compiler_version, tool_named
from ckrepo_modules.runners.environment import build_variables, run_variables
from ckrepo_modules.runners.kernels.keys import define_macros
from ckrepo_modules.runners.kernels.options import fill_in
from ckrepo_modules.runners.native.caller import caller_text
from ckrepo_modules.runners.native.settings import FORTRAN, C, NativeKeys, Settings, read_settings

if TYPE_CHECKING:
    from ckrepo_modules.runners.command.build import Build
    from ckrepo_modules.runners.native.trial import NativeTrial

_LIBRARY, _CALLER = "ck_lite_variant.so", "ck_lite_caller"
_GCC_OR_CLANG = re.compile(r"\b(g?cc|[cg]\+\+|gfortran|clang|icp?x)[^/]*$")


class NativeRunner(Runner):
    Keys = NativeKeys
    metrics = ("binary_kb",)

    def read(self, keys: NativeKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
        return read_settings(keys, arrays, reader)

    def options(self, job: Job) -> str:
        return shlex.join(_options(job))

    def compiler(self, job: Job) -> str:
        return compiler_version(_compiler(job)[-1])

    def with_flags(self, settings: Settings) -> Settings:
        return replace(settings, options=settings.options._replace(words=[*settings.options.words, f"{{{FLAGS}}}"]))

    def flag_compiler(self, job: Job) -> list[str]:
        return _compiler(job) if names_flags([job.variant.settings.options.words]) else []

    def toolchain(self, job: Job) -> object:
        """The compiler and the system's headers are among the files that the build is seen to read."""
        return build_variables(job), run_variables(job)

    def build_id(self, job: Job) -> str:
        sources = {name: job.program.digests[name] for name in _files(job)}
        return digest_of(sources, _steps(job), caller_text(job), build_variables(job), job.device.host["machine"])

    def build(self, job: Job) -> dict[str, Any]:
        return self._built(job).report(job)

    def start(self, job: Job, data: Any) -> "NativeTrial":
        from ckrepo_modules.runners.native.trial import NativeTrial

        return NativeTrial(data, nested_root(Path(self._built(job).root), _files(job)) / _LIBRARY)

    def launcher(self, job: Job, data: Any) -> Launcher:
        return self.start(job, data).launch_on

    def _built(self, job: Job) -> "Build":
        from ckrepo_modules.runners.command.build import Recipe, find_or_build

        recipe = Recipe(_files(job), _steps(job), {_caller_file(job): caller_text(job)})
        return find_or_build(job, build_path(self.build_id(job)), recipe)


def _files(job: Job) -> list[str]:
    """Those that a compiler may want. Data and references are left out, so that other inputs need no new build."""
    return [name for name in job.variant.files if not is_array_file(name) and not name.endswith((".py", PICKLED))]


def _caller_file(job: Job) -> str:
    own: Settings = job.variant.settings
    return _CALLER + (".c" if own.language == FORTRAN else PurePath(own.sources[0]).suffix)


def _compiler(job: Job) -> list[str]:
    own: Settings = job.variant.settings
    return fill_in([own.compiler], job.names) if own.compiler else tool_named(own.language)


def _options(job: Job) -> list[str]:
    own: Settings = job.variant.settings
    macros = define_macros(job, own.defines, own.text, without=own.template_names)
    given = [re.sub(r"""^(['"])(.*)\1$""", r"\2", word) for word in fill_in(own.options.words, job.names)]
    level = [] if any(word.startswith("-O") for word in given) else ["-O2"]
    return [*(f"-D{name}={value}" for name, value in macros), *level, *given]


def _steps(job: Job) -> list[list[str]]:
    """The library calls and inlines its own functions as a program would, though libc has one of the same name."""
    own: Settings = job.variant.settings
    compiler, caller = _compiler(job), _caller_file(job)
    if compiler[-1].endswith("nvcc"):
        shared = ["-Xcompiler=-fPIC", "-Xlinker=-Bsymbolic"]
    else:
        shared = ["-fPIC", "-Wl,-Bsymbolic"]
        shared += ["-fno-semantic-interposition"] if _GCC_OR_CLANG.search(compiler[-1]) else []
    headers = [f"-I{folder}" for folder in own.options.folders]
    headers += [word for header in own.options.headers for word in ("-include", header)]
    steps, inputs = [], [caller, *own.sources[1:]]
    if own.language == FORTRAN:
        steps = [[*tool_named(C), "-O2", "-fPIC", "-c", caller]]
        inputs = ["-fpp" if re.search(r"\bif(x|ort)$", compiler[-1]) else "-cpp", *own.sources, f"{_CALLER}.o"]
    return [*steps, [*compiler, "-shared", *shared, *headers, "-o", _LIBRARY, *inputs, *_options(job), "-lm"]]
