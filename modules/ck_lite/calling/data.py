"""Which of a job's arrays are the caller's, and which the kernel makes for itself."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ckrepo import CkError
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.description.model import Program


class UncallableError(CkError):
    """The variant cannot run on a caller's arrays."""


def callers_arrays(program: Program) -> list[str]:
    """All of the program's, but for work space and those that its dataset settles."""
    return [
        name
        for name, array in program.arrays.items()
        if array.output or not (array.scratch or array.dataset or (program.spec.dataset and array.shape is None))
    ]


class CallData(JobData):
    """A job's data when the values of its inputs come only with each call."""

    def layout(self, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        if (shape := self._shape(name)) is not None and (dtype := self.job.dtype(name)):
            return shape, np.dtype(dtype)
        values = JobData(self.job, self.store)[name] if name in self.job.program.arrays else self[name]
        return values.shape, values.dtype

    def __getitem__(self, name: str) -> Any:
        if name in callers_arrays(self.job.program):
            raise UncallableError(f"it makes an array of its own from the values of {name}")
        return super().__getitem__(name)

    def _generate(self, name: str) -> Any:
        for wanted in self._generator_arguments(name):  # the cache must not answer for the program's own inputs
            self[wanted]
        return super()._generate(name)


@contextmanager
def keeping_imports() -> Iterator[None]:
    """Loading a program's Python puts its directory first on the path, and drops the modules beside other programs."""
    path, no_bytecode, modules = list(sys.path), sys.dont_write_bytecode, sys.modules.copy()
    try:
        yield
    finally:
        sys.path[:] = [*path, *(folder for folder in sys.path if folder not in path)]
        sys.dont_write_bytecode = no_bytecode
        sys.modules.update(modules)
