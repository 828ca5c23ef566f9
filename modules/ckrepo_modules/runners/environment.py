"""The environment variables that change what is built, which files are found, or how fast a program runs."""

import re
import sysconfig
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from ckrepo_modules.common.dependencies import variables_named
from ckrepo_modules.device.worker import inherited_environment
from ckrepo_modules.program.description.model import Job, Program
from ckrepo_modules.program.description.schema import is_array_file

_BUILDING = re.compile(r"CC|CXX|FC|CUDACXX|(C|CXX|CPP|F|LD|RUST|NVCC_\w+_)FLAGS|LDLIBS|(?!PATH$)\w*PATH")
_RUNNING = re.compile(
    r"\w+_NUM_THREADS|(OMP|GOMP|KMP|XLA|JAX|TORCH|CUPY|CUBLAS|CUDNN|NVIDIA_TF32)_\w+|LC_(ALL|COLLATE|NUMERIC)|MALLOC_\w+|LD_(PRELOAD|LIBRARY_PATH)|PYTHON(PATH|HOME|OPTIMIZE)|(CLASS|NODE_)PATH|(PERL5|RUBY)LIB"
)
_LARGEST_SOURCE = 1 << 20


def build_variables(job: Job) -> dict[str, str]:
    return _matching(_BUILDING, job)


def run_variables(job: Job) -> dict[str, str]:
    return _matching(_RUNNING, job)


def _matching(names: re.Pattern[str], job: Job) -> dict[str, str]:
    """Nothing shows which variables a program reads, so all count that its source names."""
    named = _named(job.program, job.variant.name)
    return {name: value for name, value in inherited_environment().items() if name in named or names.fullmatch(name)}


@lru_cache(maxsize=64)
def _named(program: Program, name: str) -> set[str]:
    variant = program.variants[name]
    words = variables_named(repr(variant.settings).encode(errors="replace"))
    for path in (program.files[file] for file in variant.files if not is_array_file(file)):
        with suppress(OSError):
            words.update(variables_named(path.read_bytes()) if path.stat().st_size < _LARGEST_SOURCE else ())
    return words


@cache
def installed_packages() -> str:
    """A function's speed is mostly that of its libraries, so an upgrade means measuring again."""
    return " ".join(sorted(path.stem for path in Path(sysconfig.get_path("platlib")).glob("*.dist-info")))
