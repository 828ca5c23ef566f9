"""An NVIDIA GPU's clock and energy counter. The library comes with the driver, so OpenCL's users have it too."""

import ctypes
from functools import cache
from typing import Any

from ckrepo_modules.device.backend import Sample

_SM_CLOCK, _CHIP = 1, 0
_POWER_OR_HEAT = 0x4 | 0x8 | 0x20 | 0x40 | 0x80  # the other reasons for a low clock are idleness and settings


class Sensors:
    def __init__(self, library: Any, handle: ctypes.c_void_p) -> None:
        self._library, self._handle = library, handle

    def _read(self, name: str, kind: Any, *arguments: int) -> int | None:
        value = kind()
        failed = getattr(self._library, f"nvmlDeviceGet{name}")(self._handle, *arguments, ctypes.byref(value))
        return None if failed else int(value.value)

    def state(self) -> Sample:
        clock = self._read("ClockInfo", ctypes.c_uint, _SM_CLOCK)
        reasons = self._read("CurrentClocksThrottleReasons", ctypes.c_ulonglong)
        state = {"clock_mhz": clock, "throttled": reasons and bool(reasons & _POWER_OR_HEAT)}
        state["temperature_c"] = self._read("Temperature", ctypes.c_uint, _CHIP)
        return {name: float(value) for name, value in state.items() if value is not None}

    def energy(self) -> float | None:
        millijoules = self._read("TotalEnergyConsumption", ctypes.c_ulonglong)
        return None if millijoules is None else millijoules / 1e3


@cache
def sensors_at(slot: str) -> Sensors | None:
    """Those of the GPU at a bus address, as `Device.slot` gives it."""
    kind, *numbers = slot.split("-")
    if kind != "pci" or len(numbers) != 3:
        return None
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    address, handle = "{:08x}:{:02x}:{:02x}.0".format(*map(int, numbers)).encode(), ctypes.c_void_p()
    failed = library.nvmlInit_v2() or library.nvmlDeviceGetHandleByPciBusId_v2(address, ctypes.byref(handle))
    return None if failed else Sensors(library, handle)
