"""The environment variables that change what is built, which files are found, or how fast a program runs."""

import re

from ckrepo_modules.device.worker import inherited_environment

_BUILDING = re.compile(r"CC|CXX|FC|(C|CXX|CPP|F|LD|RUST|NVCC_\w+_)FLAGS|LDLIBS|(?!PATH$)\w*PATH")
_RUNNING = re.compile(
    r"\w+_NUM_THREADS|(OMP|GOMP|KMP)_\w+|LD_(PRELOAD|LIBRARY_PATH)|PYTHON(PATH|HOME|OPTIMIZE)|(CLASS|NODE_)PATH|(PERL5|RUBY)LIB"
)


def build_variables() -> dict[str, str]:
    return _matching(_BUILDING)


def run_variables() -> dict[str, str]:
    return _matching(_RUNNING)


def _matching(names: re.Pattern[str]) -> dict[str, str]:
    return {name: value for name, value in inherited_environment().items() if names.fullmatch(name)}
