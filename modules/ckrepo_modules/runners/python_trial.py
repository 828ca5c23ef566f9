"""Calls a Python variant."""

import gc
import math
from collections import ChainMap
from collections.abc import Coroutine, Generator, Mapping
from typing import Any

import numpy as np

from ckrepo import CkError, timer
from ckrepo_modules.common.user_code import UserCodeError, call_guarded, explain, wanted_names
from ckrepo_modules.engine.trial import BufferTrial
from ckrepo_modules.program.data.arrays import JobData, Values
from ckrepo_modules.program.data.expected import by_output
from ckrepo_modules.program.runner import Job, PointFailure, Sample


class PythonTrial(BufferTrial):
    """Its arrays are its own, since `setup` may hold on to them."""

    def __init__(self, job: Job, data: JobData) -> None:
        super().__init__(data, [], private=True)
        self.timer_name = f"python {job.variant.name}"
        self._result: Any = None
        settings = job.variant.settings
        try:
            self.function = data.function(settings.function)
            setup = data.function(settings.setup) if settings.setup else None
        except UserCodeError as error:
            raise PointFailure("build_failed", str(error), error.log) from error
        prepared: Any = {}
        if setup:
            with timer(f"setup {job.variant.name}"):
                prepared = call_guarded(setup, self._arguments(setup, {})) or {}
            if not isinstance(prepared, Mapping):
                raise CkError(f"{settings.setup.name}() must return a dict of arguments")
        self.arguments = self._arguments(self.function, prepared)

    def _arguments(self, function: Any, prepared: Mapping[str, Any]) -> dict[str, Any]:
        arrays = self.job.variant.arrays
        offered: Mapping[str, Any] = ChainMap(prepared, self.data, arrays)  # type: ignore[arg-type]
        names = wanted_names(function, offered)
        taken = [name for name in names if name in arrays and name not in prepared]
        self.used = list(dict.fromkeys([*self.used, *taken]))
        for restoration in self.buffers.restorations(taken):
            self.context.copy(*restoration)
        return {name: self._array(name) if name in taken else offered[name] for name in names}

    def _array(self, name: str) -> Values:
        shape, dtype = self.data.layout(name)
        values: Values = self.buffers[name][: math.prod(shape) * dtype.itemsize].view(dtype).reshape(shape)
        return values

    def reset(self) -> None:
        self._result = None  # freeing it is no part of the next call

    def launch(self) -> None:
        self._result = self.function(**self.arguments)

    def sample(self, count: int, *, cold_cache: bool) -> list[Sample]:
        gc.disable()  # as timeit does: a collection would charge a call for others' garbage
        try:
            samples = super().sample(count, cold_cache=cold_cache)
        except (Exception, SystemExit) as error:
            explained = explain(error, self.job.variant.name)
            raise PointFailure("crashed", str(explained), explained.log) from error
        finally:
            gc.enable()
        if isinstance(self._result, Generator | Coroutine):
            self._result.close()
            raise PointFailure("wrong_result", f"it returns a {type(self._result).__name__}, so its work is never run")
        return samples

    def fetch(self, name: str) -> Values:
        result = self._result
        written = {name: self._array(name) for name in self.data.outputs if name in self.used}
        if result is None and len(written) == len(self.data.outputs):
            return written[name]
        self._refuse_views(result)
        try:
            return by_output(self.data, written | dict(result) if isinstance(result, Mapping) else result, "it")[name]
        except CkError as error:
            raise PointFailure("wrong_result", str(error)) from error

    def _refuse_views(self, result: Any) -> None:
        """`x.T` has the right values, and moves nothing."""
        inputs = [name for name in self.used if not self.job.variant.arrays[name].is_written]
        for returned in result.values() if isinstance(result, Mapping) else [result]:
            for name in inputs:
                if isinstance(returned, np.ndarray) and np.may_share_memory(returned, self._array(name)):
                    raise PointFailure("wrong_result", f"it returns a view of its input {name}, so it does no work")
