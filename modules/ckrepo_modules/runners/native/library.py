"""Loads a variant's library into the worker, and keeps it from changing how other variants compute."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ckrepo_modules.program.runner import PointFailure

LIBC = ctypes.CDLL(None)  # with libm, which Python itself needs
_FORTRAN_MODULE = re.compile(r"^\s*module\s+(\w+)\s*(?:[!;].*)?$", re.IGNORECASE | re.MULTILINE)
_BINDING = r"""\b(?:subroutine|function)\s+{}\b(?:[^\n&]|&\s*)*?\bbind\s*\(\s*c\s*,[\s&]*name\s*=\s*["'](\w+)"""
_IN_MODULE = ("__{}_MOD_{}", "{}_mp_{}_", "{}_{}_", "_QM{}P{}")  # GNU's, Intel's, NVIDIA's and LLVM's


class Library:
    """It is never unloaded, since OpenMP's threads would still be running in its code."""

    def __init__(self, path: Path) -> None:
        self._has_openmp = False
        try:
            with self.contained():  # one that is linked with -ffast-math makes the whole process drop tiny numbers
                self.handle = ctypes.CDLL(str(path))
        except OSError as error:
            cause = str(error).removeprefix(f"{path}: ")
            advice = "; add its file to 'source', or its library to 'options'" if "undefined symbol" in cause else ""
            raise PointFailure("build_failed", f"the library cannot be loaded: {cause}{advice}") from error
        self._has_openmp = hasattr(self.handle, "omp_set_num_threads")

    @contextmanager
    def contained(self) -> Iterator[None]:
        """Afterwards the rounding and OpenMP's number of threads are as before."""
        LIBC.fegetenv(rounding := ctypes.create_string_buffer(256))
        threads = self._has_openmp and self.handle.omp_get_max_threads()
        try:
            yield
        finally:
            LIBC.fesetenv(rounding)
            LIBC.fflush(None)  # what it printed
            if threads:
                self.handle.omp_set_num_threads(threads)

    def fortran_procedure(self, name: str, source: str) -> ctypes.c_void_p:
        """One in a module, one outside any, or one with `bind(c)`."""
        lower = name.lower()
        inside = [
            form.format(module.lower(), lower) for module in _FORTRAN_MODULE.findall(source) for form in _IN_MODULE
        ]
        labels = re.findall(_BINDING.format(re.escape(name)), source, re.IGNORECASE)
        is_declared = re.search(rf"\b{re.escape(name)}\b", source, re.IGNORECASE)  # else libc's would be found
        for symbol in (*labels, *inside, f"{lower}_", name, lower) if is_declared else ():
            if hasattr(self.handle, symbol):
                return ctypes.cast(self.handle[symbol], ctypes.c_void_p)
        raise PointFailure("build_failed", f"the source has no public procedure {name}")
