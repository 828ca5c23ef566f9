"""The environment variables that change what is built, or how fast it runs."""

import re

from ckrepo_modules.device.worker import inherited_environment

_BUILDING = re.compile(r"CC|CXX|FC|(C|CXX|CPP|F|LD|RUST|NVCC_\w+_)FLAGS|LDLIBS|CPATH|LIBRARY_PATH")
_RUNNING = re.compile(r"\w+_NUM_THREADS|(OMP|GOMP|KMP)_\w+|LD_PRELOAD")


def build_variables() -> dict[str, str]:
    return _matching(_BUILDING)


def run_variables() -> dict[str, str]:
    return _matching(_RUNNING)


def _matching(names: re.Pattern[str]) -> dict[str, str]:
    return {name: value for name, value in inherited_environment().items() if names.fullmatch(name)}
