"""What a backend plugin provides. A backend owns devices: it finds them, and on each allocates, copies and times.

Poison, guard zones and the checks of results are the engine's, so a backend has none of that to write.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ckrepo.registry import registry
from ckrepo_modules.device.description import HOST, Device, new_device

__all__ = ["HOST", "Backend", "Context", "Device", "Sample", "new_device"]

Sample = dict[str, float]  # one repetition: `time_ms`, and any other metrics
Buffer = Any  # whatever `allocate` returns
Bytes = Any  # a flat numpy array of uint8

# More than the last cache of any GPU, and of all but the largest processors. Drivers report only a part of it.
EVICTION_BYTES = 512 << 20


class Context(ABC):
    """An open device, in a worker process. Its commands take effect in order."""

    has_parts = False  # if so, an array gets a guard zone before it too

    @abstractmethod
    def allocate(self, size: int) -> Buffer: ...

    @abstractmethod
    def write(self, buffer: Buffer, content: Bytes, offset: int = 0) -> None: ...

    @abstractmethod
    def read(self, buffer: Buffer, content: Bytes, offset: int = 0) -> None:
        """Fill `content`, and return when it is there."""

    @abstractmethod
    def copy(self, target: Buffer, source: Buffer, size: int) -> None: ...

    @abstractmethod
    def fill(self, buffer: Buffer, byte: int, size: int) -> None:
        """`size` is a multiple of 16."""

    def part(self, buffer: Buffer, offset: int, size: int) -> Buffer:
        """A buffer that lies inside another, at a multiple of 4,096. Only needed if the context `has_parts`."""
        raise NotImplementedError

    def wait(self) -> None:
        """Return when the device has finished all that it was given."""
        return

    def time(self, launch: Callable[[], Any], count: int, before: Callable[[], None], commands: int) -> list[Sample]:
        """Time `count` calls of `launch`, each after an untimed `before`. Together they give the device `commands`.

        This uses the host's clock. A backend whose device has a better one overrides it.
        """
        samples = []
        for _ in range(count):
            before()
            self.wait()
            start = time.perf_counter_ns()
            launch()
            self.wait()
            samples.append({"time_ms": (time.perf_counter_ns() - start) / 1e6})
        return samples

    def sweep(self, buffer: Buffer) -> None:
        """Pass a buffer of EVICTION_BYTES through the caches. Reading is best: it leaves no dirty lines."""
        self.fill(buffer, 1, EVICTION_BYTES)

    def checksum(self, buffer: Buffer, size: int) -> bytes | None:
        """A checksum of the first `size` bytes, where that is quicker than reading them back."""
        return None

    def screen(self, buffer: Buffer, dtype: Any, expected: Any, kept: Any) -> Any:
        """The `Errors` of an output that passes, where the device can tell sooner than the host; else None."""
        return None

    def sensors(self) -> Sample:
        """The state of a GPU just after some launches: `clock_mhz`, `temperature_c`, and `throttled` as 1 or 0."""
        return {}

    def energy(self) -> float | None:
        """The joules that the device has used so far, if it counts them. Another thread calls it."""
        return None

    def errors(self) -> AbstractContextManager[None]:
        """Turns the driver's exceptions into `PointFailure`."""
        return nullcontext()


class Backend(ABC):
    """Registered with the hook `ck_backends`. Its file must be quick to import; its methods run in a worker."""

    title = "such"  # as in "no OpenCL device was found"
    advice = "check its driver"  # what to do then
    builds_on_device = True  # a builder opens the device, which makes it slow to open for the worker that measures
    in_process = False  # true of a simulated device, which cannot crash or hang, and so needs no worker

    @abstractmethod
    def find_devices(self) -> list[Device]:
        """Each made by `new_device`."""

    @abstractmethod
    def open(self, device: Device) -> Context:
        """`device.backends` holds, under this backend's name, the index that `find_devices` gave it."""

    def entered(self, device: Device) -> AbstractContextManager[None]:
        """Inside it, an application's thread can use the device. Afterwards the thread is as it was."""
        return nullcontext()

    def imagine_device(self, architecture: str) -> Device | None:
        """A device of this architecture to build for, though none is here; None if it is not this backend's."""
        return None

    def try_device(self, device: Device) -> dict[str, Any] | None:
        """Raise CkError unless the device works. It may return further facts of it, which are kept."""
        self.open(device)
        return None


def find_backend(name: str) -> Backend:
    backend: Backend = registry().find_provided("ck_backends", name, "backend")()
    return backend


def list_devices_of(name: str) -> list[Device]:
    return find_backend(name).find_devices()


def try_device(device: Device) -> dict[str, Any]:
    learnt: dict[str, Any] = {}
    for name in device.backends:
        learnt |= find_backend(name).try_device(device) or {}
    return learnt
