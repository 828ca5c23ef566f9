"""Calls a job's function."""

import ctypes
import math
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

from ckrepo_modules.engine.trial import BufferTrial
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.runner import PointFailure, Sample, Verdict
from ckrepo_modules.runners.command.binary import binary_size
from ckrepo_modules.runners.kernels.arguments import NULL, value_of
from ckrepo_modules.runners.native.caller import ENTRY
from ckrepo_modules.runners.native.library import LIBC, Library
from ckrepo_modules.runners.native.settings import FORTRAN, OWN_TIME, Settings

_ALIGNMENT = 16  # of the buffers that it was verified on
_locks: dict[Path, threading.Lock] = {}  # for each library, which may have static data


class NativeTrial(BufferTrial):
    def __init__(self, data: JobData, path: Path) -> None:
        super().__init__(data)
        own: Settings = self.job.variant.settings
        self._own, self._library = own, Library(path)
        self._size = binary_size(path)
        self._lock = _locks.setdefault(path, threading.Lock())
        self._entry = self._library.handle[ENTRY]
        self._symbol = self._library.fortran_procedure(own.call, own.text) if own.language == FORTRAN else None
        self.used = list(dict.fromkeys([*(name for kind, name in own.arguments if kind is None), *data.outputs]))
        self.timer_name = f"call {self.job.variant.name}"
        self.is_confined = own.returns != OWN_TIME and not own.sources[0].endswith(".cu")
        if own.returns in data.outputs and math.prod(data.layout(str(own.returns))[0]) != 1:
            raise PointFailure("launch_failed", f"the function returns one number, so give {own.returns} the shape [1]")
        self._given = {
            place: value_of(self.job, argument, data.names_and_lengths)
            for place, argument in enumerate(own.arguments)
            if argument.kind not in (None, NULL)
        }
        self._scalars = {place: value.copy() for place, value in self._given.items()}
        self._own_time = np.zeros(1, np.float32)
        self._start, self._end = (ctypes.c_long * 2)(), (ctypes.c_long * 2)()  # seconds and nanoseconds

    def verify(self) -> Verdict:
        verdict = super().verify()
        return verdict._replace(metrics=verdict.metrics | self._size)

    def bind(self) -> None:
        self._bind(self.buffers)

    def _bind(self, buffers: Any) -> None:
        own = self._own
        held = [self._scalars.get(place) if kind else buffers[name] for place, (kind, name) in enumerate(own.arguments)]
        addresses = (ctypes.c_void_p * len(held))(*(None if one is None else one.ctypes.data for one in held))
        result = buffers[own.returns] if own.returns and own.returns != OWN_TIME else self._own_time
        clock = LIBC.clock_gettime, time.CLOCK_MONOTONIC, self._start, self._end
        self._arguments = addresses, ctypes.c_void_p(result.ctypes.data), self._symbol, *clock

    def reset(self) -> None:
        for place in self._own.by_reference & self._given.keys():  # Fortran may have changed it
            self._scalars[place][:] = self._given[place]

    def launch(self) -> float:
        self._entry(*self._arguments)
        if self._own.returns != OWN_TIME:
            return float((self._end[0] - self._start[0]) * 1e3 + (self._end[1] - self._start[1]) / 1e6)
        if not 0 < (own_time := float(self._own_time[0])) < math.inf:
            advice = "; declare it as a `real` of 4 bytes" if self._own.language == FORTRAN else ""
            raise PointFailure("launch_failed", f"it returns {own_time:g} as its time{advice}")
        return own_time

    def launch_on(self, arrays: dict[str, Any], _: Any) -> None:
        moved = {name: one.copy() for name, one in arrays.items() if one.ctypes.data % _ALIGNMENT}
        with self._lock, self._library.contained():
            self._bind(arrays | moved)
            self.reset()
            self.launch()
        for name in moved.keys() & self.data.outputs:
            arrays[name][...] = moved[name]

    def sample(self, count: int, *, cold_cache: bool) -> list[Sample]:
        with self._library.contained():
            return super().sample(count, cold_cache=cold_cache)
