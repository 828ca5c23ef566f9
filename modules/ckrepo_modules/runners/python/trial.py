"""Calls a Python variant."""

import gc
import time
from collections import ChainMap
from collections.abc import Coroutine, Generator, Mapping
from typing import Any

import numpy as np

from ckrepo import CkError, timer
from ckrepo_modules.common.user_code import UserCodeError, call_guarded, explain, wanted_names
from ckrepo_modules.engine.trial import BufferTrial
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.dtypes import Values
from ckrepo_modules.program.data.expected import by_output
from ckrepo_modules.program.data.libraries import lies_in
from ckrepo_modules.program.data.setup_time import timed_setup
from ckrepo_modules.program.runner import Job, PointFailure, Sample, runs_on_host
from ckrepo_modules.runners.python.background import Background, finished, gpu_waits
from ckrepo_modules.runners.python.setup import Prepared
from ckrepo_modules.runners.python.switches import OwnSwitches

_AT_HAND = (type(None), np.ndarray)


class PythonTrial(BufferTrial):
    """Its arrays are its own, since `setup` may hold on to them."""

    def __init__(self, job: Job, data: JobData) -> None:
        super().__init__(data, [], private=True)
        self.timer_name = f"python {job.variant.name}"
        self._result: Any = None
        self._background, self._switches = Background(), OwnSwitches()
        settings = job.variant.settings
        try:
            self.function = data.function(settings.function)
            self._setup: Any = data.function(settings.setup) if settings.setup else None
        except UserCodeError as error:
            raise PointFailure("build_failed", str(error), error.log) from error
        self._set_up()

    def _set_up(self) -> None:
        made: Any = {}
        if self._setup:
            with timer(f"setup {self.job.variant.name}"), self._switches.in_force():
                made, ms = timed_setup(self._call_setup, lambda: self._arguments(self._setup, {}))
            self.data.setup_ms.setdefault("setup()", ms)
            if not isinstance(made, Mapping):
                raise CkError(f"{self.job.variant.settings.setup.name}() must return a dict of arguments")
        self.arguments = self._arguments(self.function, made)
        arrays = [self._array(name) for name in self.used]  # the engine looks after these, and views of them
        self._prepared = Prepared(
            {
                name: value
                for name, value in made.items()
                if name in self.arguments and not any(lies_in(value, one) for one in arrays)
            }
        )
        self._is_used_up = False

    def _call_setup(self, arguments: Mapping[str, Any]) -> Any:
        made = call_guarded(self._setup, arguments)
        self.context.wait()
        return made or {}

    def follows_inputs(self, data: JobData) -> bool:
        return False  # unlike a kernel, it can keep things anywhere

    def load(self, data: JobData) -> bool:
        if is_loaded := super().load(data):
            self._set_up()
        return is_loaded

    def bind(self) -> None:
        for name in self.used:
            self.buffers[name]  # brings it up to date

    def _arguments(self, function: Any, prepared: Mapping[str, Any]) -> dict[str, Any]:
        arrays = self.job.variant.arrays
        offered: Mapping[str, Any] = ChainMap(prepared, self.data, arrays)  # type: ignore[arg-type]
        names = wanted_names(function, offered)
        taken = [name for name in names if name in arrays and name not in prepared]
        self.used = list(dict.fromkeys([*self.used, *taken]))
        for restoration in self.buffers.restorations(taken):
            self.context.copy(*restoration)
        return {name: self._array(name) if name in taken else offered[name] for name in names}

    def _array(self, name: str) -> Any:
        shape, dtype = self.data.layout(name)
        return self.buffers[name][: self.buffers.size(name)].view(dtype).reshape(shape)

    def reset(self) -> None:
        self._result = None  # freeing it is no part of the next call
        if self._is_used_up:
            self._set_up()
        self._is_used_up = self._prepared.has_iterator
        self._prepared.restore()
        if isinstance(self.arguments.get("rng"), np.random.Generator):
            self.arguments["rng"] = self.data["rng"]  # as it was at first
        self.arguments |= self._prepared.values
        if clear := getattr(self.function, "cache_clear", None):  # or functools.cache's lookup would be timed
            clear()
        self._background.note()
        self._gpu_waits = gpu_waits()
        self.is_confined = not (self._gpu_waits and runs_on_host(self.job))

    def launch(self) -> float:
        function, arguments = self.function, self.arguments
        start = time.perf_counter_ns()
        result = function(**arguments)
        end = time.perf_counter_ns()
        self._result = result
        if self._gpu_waits or not isinstance(result, _AT_HAND):
            self._result = finished(result)
            for wait in self._gpu_waits:
                wait()
            end = time.perf_counter_ns()
        return ((self._background.wait() or end) - start) / 1e6

    def sample(self, count: int, *, cold_cache: bool) -> list[Sample]:
        gc.disable()  # as timeit does: a collection would charge a call for others' garbage
        try:
            with self._switches.in_force():
                samples = super().sample(count, cold_cache=cold_cache)
        except CkError:
            raise
        except (Exception, SystemExit) as error:
            with self.context.errors():  # after a bad access on a GPU, this says so and the worker is replaced
                self.context.wait()
            explained = explain(error, self.job.variant.name)
            raise PointFailure("crashed", str(explained), explained.log) from error
        finally:
            gc.enable()
        if isinstance(self._result, Generator | Coroutine):
            self._result.close()
            raise PointFailure("wrong_result", f"it returns a {type(self._result).__name__}, so its work is never run")
        return samples

    def is_in_buffer(self, name: str) -> bool:
        return self._result is None and name in self.used

    def fetch(self, name: str) -> Values:
        result = self._result
        written = {name: self._array(name) for name in self.data.outputs if name in self.used}
        if result is None and len(written) == len(self.data.outputs):
            return written[name] if isinstance(written[name], np.ndarray) else self.buffers.fetch(name)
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
                if lies_in(returned, self._array(name)):
                    raise PointFailure("wrong_result", f"it returns a view of its input {name}, so it does no work")
