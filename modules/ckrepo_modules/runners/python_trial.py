"""Calls a Python variant and times it."""

import gc
import time
from collections import ChainMap
from collections.abc import Coroutine, Generator, Mapping
from typing import Any

import numpy as np

from ckrepo import CkError, timer
from ckrepo_modules.common.user_code import UserCodeError, call_guarded, explain, wanted_names
from ckrepo_modules.program.data.arrays import JobData, Values
from ckrepo_modules.program.data.comparison import Fetch, changed_input, judge_on_poison, same_bytes
from ckrepo_modules.program.data.expected import by_output
from ckrepo_modules.program.data.host_cache import evict_host_caches
from ckrepo_modules.program.data.poison import Poison, poison_byte
from ckrepo_modules.program.runner import Job, PointFailure, Sample, Trial, Verdict


class PythonTrial(Trial):
    def __init__(self, job: Job, data: JobData) -> None:
        self.job, self.data = job, data
        self.arrays: dict[str, Values] = {}  # its own copies, so that it can harm no other job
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
        return {name: self._array(name) if name in arrays and name not in prepared else offered[name] for name in names}

    def _array(self, name: str) -> Values:
        if name not in self.arrays:
            has_data = self.job.variant.arrays[name].has_data
            self.arrays[name] = self.data[name].copy() if has_data else np.empty(*self.data.layout(name))
        return self.arrays[name]

    def _inputs(self) -> list[tuple[str, Values]]:
        arrays = self.job.variant.arrays
        return [(name, values) for name, values in self.arrays.items() if not arrays[name].is_written]

    def verify(self) -> Verdict:
        return judge_on_poison(self.data, self._run_for_judging)

    def _run_for_judging(self, poison: Poison) -> tuple[Sample, Fetch]:
        sample, outputs = self._run_on(poison)
        return sample, outputs.__getitem__

    def outputs(self) -> dict[str, Values]:
        return self._run_on(poison_byte)[1]

    def _run_on(self, poison: Poison) -> tuple[Sample, dict[str, Values]]:
        for name, values in self.arrays.items():
            if not self.job.variant.arrays[name].has_data:
                values.reshape(-1).view(np.uint8).fill(poison(values.dtype))
        sample, result = self._run(cold_cache=False)
        if isinstance(result, Generator | Coroutine):
            result.close()
            raise PointFailure("wrong_result", f"it returns a {type(result).__name__}, so its work is never run")
        for name, values in self._inputs():
            if not same_bytes(values, self.data[name]):
                raise changed_input(name)
        written = {name: self.arrays[name] for name in self.data.outputs if name in self.arrays}
        if not self.data.outputs or (result is None and len(written) == len(self.data.outputs)):
            return sample, written
        self._refuse_views(result)
        try:
            return sample, by_output(self.data, written | dict(result) if isinstance(result, Mapping) else result, "it")
        except CkError as error:
            raise PointFailure("wrong_result", str(error)) from error

    def _refuse_views(self, result: Any) -> None:
        """`x.T` has the right values, and moves nothing."""
        for returned in result.values() if isinstance(result, Mapping) else [result]:
            for name, values in self._inputs():
                if isinstance(returned, np.ndarray) and np.may_share_memory(returned, values):
                    raise PointFailure("wrong_result", f"it returns a view of its input {name}, so it does no work")

    def sample(self, count: int, *, cold_cache: bool) -> list[Sample]:
        return [self._run(cold_cache=cold_cache)[0] for _ in range(count)]

    def _run(self, *, cold_cache: bool) -> tuple[Sample, Any]:
        for name in self.data.restored:
            if name in self.arrays:
                self.arrays[name][...] = self.data[name]
        if cold_cache:
            evict_host_caches(self.data.store)
        function, arguments = self.function, self.arguments
        gc.disable()  # as timeit does: a collection would charge this call for others' garbage
        try:
            with timer(f"python {self.job.variant.name}"):
                start = time.perf_counter_ns()
                result = function(**arguments)
                elapsed = time.perf_counter_ns() - start
        except (Exception, SystemExit) as error:
            explained = explain(error, self.job.variant.name)
            raise PointFailure("crashed", str(explained), explained.log) from error
        finally:
            gc.enable()
        return {"time_ms": elapsed / 1e6}, result
