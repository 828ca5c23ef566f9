"""Checks large arrays on the device, where reading them back would cost more than the kernel."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ckrepo_modules.backends.nvml import sensors_at
from ckrepo_modules.device.backend import Context, Sample
from ckrepo_modules.device.description import Device
from ckrepo_modules.program.data.dtypes import Values, as_bytes
from ckrepo_modules.program.data.elements import Errors
from ckrepo_modules.program.data.expected import Expected
from ckrepo_modules.program.data.store import Store

SOURCE = Path(__file__).with_suffix(".cl").read_text()
GROUP = 64
_EACH = 128
_IDLE_TURNS = 4000  # about 25 µs on a 2 GHz GPU; NVIDIA's driver takes 15 to submit a launch
# A CPU device's memory is the host's, so there only the threads gain anything.
_LARGE_ON_A_CPU, _LARGE_ELSEWHERE = 32 << 20, 4 << 20
_REALS = {"float16": "HALF", "bfloat16": "BFLOAT", "float32": "FLOAT", "float64": "DOUBLE"}


def bursts(count: int, most: int) -> list[int]:
    """`count` repetitions in shares of at most that many, and at least one."""
    most = max(1, most)
    return [min(most, count - done) for done in range(0, count, most)]


class DeviceChecks(Context):
    """A context that runs the kernels of checks.cl."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._totals, self._room = None, 0
        self._in_use: list[Any] = []  # releasing a buffer that is in use makes NVIDIA's driver wait for the kernel

    @abstractmethod
    def _run_check(self, name: str, macros: tuple[str, ...], groups: int, arguments: Sequence[Any]) -> None:
        """Start a kernel of `SOURCE`, in groups of `GROUP`. An argument is a buffer or a numpy scalar."""

    def _share(self, values: Values) -> Any:
        """A buffer from which kernels can read these values."""
        self.write(buffer := self.allocate(values.nbytes), as_bytes(values))
        return buffer

    def _is_large(self, size: int) -> bool:
        least = _LARGE_ON_A_CPU if self.device.type == "cpu" else _LARGE_ELSEWHERE
        return size >= least and self.device.facts["max_work_group_size"] >= GROUP

    def _launch(self, name: str, real: str | None, count: int, item_bytes: int, *arguments: Any) -> tuple[Any, int]:
        """Start a kernel over `count` elements, and return the buffer of its groups' results, and its size."""
        groups = -(-count // (GROUP * _EACH))
        if self._room < groups * item_bytes:  # one buffer serves all, since allocating costs more than most checks
            self._in_use.append(self._totals)
            self._totals, self._room = self.allocate(groups * item_bytes), groups * item_bytes
        results = self._totals
        macros = (f"-DGROUP={GROUP}", f"-DEACH={_EACH}", *(["-DREAL", f"-DOF_{real}"] if real else []))
        self._run_check(name, macros, groups, [np.uint64(count), *arguments, results])
        return results, groups * item_bytes

    def _results(self, buffer: Any, size: int) -> Values:
        self.read(buffer, content := np.empty(size, np.uint8))
        self._in_use.clear()
        return content

    def start_idling(self, commands: int) -> None:
        """Keep the device busy while that many commands are queued."""
        self._launch("idle", None, 1, 8, np.uint32(commands * _IDLE_TURNS))

    def sensors(self) -> Sample:
        return found.state() if (found := sensors_at(self.device.slot)) else {}

    def energy(self) -> float | None:
        return found.energy() if (found := sensors_at(self.device.slot)) else None

    def sweep(self, buffer: Any) -> None:
        self._launch("checksum", None, buffer.size // 4, 8, buffer)

    def checksum(self, buffer: Any, size: int) -> bytes | None:
        if size % 4 or not self._is_large(size):
            return None
        return self._results(*self._launch("checksum", None, size // 4, 8, buffer)).tobytes()

    def screen(self, buffer: Any, dtype: np.dtype[Any], expected: Expected, kept: Store) -> Errors | None:
        """None leaves it to the host, which also explains a failure."""
        values, facts = expected.values, self.device.facts
        fits = values.nbytes <= min(facts["max_alloc_size"], facts["global_mem_size"] // 8)
        is_real = dtype.name in _REALS and values.dtype == np.float64
        if not (self._is_large(values.size * dtype.itemsize) and facts["fp64"] and fits and is_real):
            return None
        atol = np.atleast_1d(np.asarray(expected.atol, np.float64))
        wanted, bounds = kept.get_or_make(expected, lambda: [self._share(values), self._share(atol)])
        arguments = buffer, wanted, np.float64(expected.rtol), bounds, np.uint64(atol.size > 1)
        totals = self._results(*self._launch("compare", _REALS[dtype.name], values.size, 32, *arguments)).view(
            np.float64
        )
        in_doubt, largest, squared, squared_reference = totals.reshape(-1, 4).T
        if in_doubt.any():
            return None
        return Errors(float(largest.max()), float(squared.sum()), float(squared_reference.sum()))
