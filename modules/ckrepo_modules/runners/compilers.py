"""The compilers on this machine that native and command variants are built with."""

import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from ckrepo_modules.device.worker import inherited_environment

_COMPILERS = {"$CC": "cc", "$CXX": "c++", "$FC": "gfortran", "$CUDACXX": "nvcc"}


def tool_named(word: str) -> list[str]:
    return (inherited_environment().get(word[1:], "").split() or [_COMPILERS[word]]) if word in _COMPILERS else [word]


def compiler_version(command: str) -> str:
    """Empty if it is not installed."""
    path = shutil.which(command)
    return _version_of(path, Path(path).stat().st_mtime_ns) if path else ""


@cache
def _version_of(compiler: str, changed: int) -> str:
    """`changed` is its date, which lets an upgrade past the cache."""
    printed = subprocess.run([compiler, "--version"], capture_output=True, text=True, errors="replace", check=False)
    return next((line for line in printed.stdout.splitlines() if re.search(r"\d\.\d", line)), Path(compiler).name)
