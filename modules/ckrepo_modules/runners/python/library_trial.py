"""Calls a function on the arrays of torch, CuPy or JAX, and on a GPU times it by the GPU's clock."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from ckrepo import CkError
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.libraries import Library
from ckrepo_modules.program.data.poison import Poison, poison_byte
from ckrepo_modules.program.runner import Job, Sample
from ckrepo_modules.runners.python.background import finished
from ckrepo_modules.runners.python.trial import PythonTrial

_WIDE = ("float64", "int64", "uint64", "complex128")


class LibraryTrial(PythonTrial):
    commands = 30  # a guess, by which few calls are queued at once

    def __init__(self, job: Job, data: JobData, library: Library) -> None:
        self._library = library
        self._is_wide = any(job.dtype(name) in _WIDE for name in job.variant.arrays)
        super().__init__(job, data)
        # A library's first call loads or compiles its kernels, which says nothing of their speed.
        with self.context.errors():
            self._run_on(poison_byte, self.used)

    def _set_up(self) -> None:
        self._copies, self._copied = dict[str, Any](), self.data
        with self.context.errors(), self._library.in_use(wide=self._is_wide):
            super()._set_up()
            self.context.wait()

    def bind(self) -> None:
        super().bind()
        if not self._library.is_writable and self._copied is not self.data:
            self._set_up()

    def _array(self, name: str) -> Any:
        if self._library.is_writable:
            return self._library.view(self.buffers[name][: self.buffers.size(name)], *self.data.layout(name))
        if name not in self.data:
            raise CkError(f"it asks for the array {name}, but JAX's arrays cannot be written; return the result")
        if name not in self._copies:
            self._copies[name] = self._library.put(self.data[name])
        return self._copies[name]

    def _run_on(self, poison: Poison, names: list[str], cold_cache: bool = False) -> Sample:
        self._result = None
        with self._library.in_use(wide=self._is_wide):
            for name in self.data.outputs:
                self._library.poison_free_memory(self.buffers.size(name))
        return super()._run_on(poison, names, cold_cache)

    def launch(self) -> Any:
        if self._library.gpu is None:
            return super().launch()
        self._result = self.function(**self.arguments)
        if isinstance(self._result, Future):
            self._result = finished(self._result)
        self._background.wait()
        return None

    def time(self, count: int, before: Callable[[], None], commands: int) -> list[Sample]:
        streams: Mapping[str, Any] = {} if self._library.gpu is None else {"all_streams": True}
        with self._library.in_use(wide=self._is_wide):
            return self.context.time(self.launch, count, before, commands, **streams)
