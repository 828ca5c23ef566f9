"""Launches a job's CUDA kernels on an application's memory and stream, at the least cost to the host."""

import threading
from typing import Any

from ckrepo import CkError
from ckrepo_modules.backends.cuda.driver import DriverError, call, cu, entered
from ckrepo_modules.runners.cuda.trial import CudaTrial, arrays_in


class CudaLauncher:
    """The arguments are packed once, and a call writes only the addresses."""

    def __init__(self, trial: CudaTrial) -> None:
        self._trial, self._launches = trial, trial.packed(dict.fromkeys(trial.used, 0))
        self._context = int(trial.context.handle)  # type: ignore[attr-defined]
        self._lock = threading.Lock()  # the driver reads the arguments with the GIL released
        self._has_state, self._stream = bool(trial.constants or trial.work_space), 0
        self._pointers, self._structs = [], []
        for step, launch in zip(trial.steps, self._launches, strict=True):
            for argument, value in zip(step.arguments, launch.values, strict=True):
                if isinstance(argument, list) and any(arrays_in(argument)):
                    self._structs.append((value, argument))
                elif not isinstance(argument, list) and argument.kind is None:
                    self._pointers.append((value.data, argument.value))

    def __call__(self, addresses: dict[str, Any], stream: Any) -> None:
        if int(cu.cuCtxGetCurrent()[1]) != self._context:  # a new thread, or another GPU's turn
            with entered(self._trial.job.device):
                return self(addresses, stream)
        stream = stream or 0
        try:
            with self._lock:
                for pointer, name in self._pointers:
                    pointer[0] = addresses[name]
                for value, struct in self._structs:
                    value[:] = self._trial.pack(struct, addresses)
                if self._has_state:
                    if stream != self._stream:  # its last launch may still be using that
                        call(cu.cuCtxSynchronize())
                        self._stream = stream
                    self._trial.fill_constants(addresses, stream)
                for launch in self._launches:
                    launch(stream)
        except DriverError as error:
            raise CkError(f"{self._trial.job.variant.name} could not be launched: {error}") from error
