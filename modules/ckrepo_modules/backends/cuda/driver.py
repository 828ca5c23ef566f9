"""Calls CUDA's driver API, and finds its devices."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

from ckrepo_modules.backends.cuda.architectures import facts_of
from ckrepo_modules.device.backend import Device, new_device

__all__ = ["DriverError", "call", "cu", "describe_devices", "entered", "primary_context"]


class DriverError(Exception):
    def __init__(self, status: Any) -> None:
        super().__init__(f"{cu.cuGetErrorString(status)[1].decode()} ({status.name})")
        self.name: str = status.name.removeprefix("CUDA_ERROR_")


def call(answer: tuple[Any, ...]) -> Any:
    """The value, or the values, that a function of the driver gave after its status."""
    if answer[0]:
        raise DriverError(answer[0])
    return answer[1] if len(answer) == 2 else answer[1:]


@cache
def primary_context(index: int) -> Any:
    call(cu.cuInit(0))
    return call(cu.cuDevicePrimaryCtxRetain(call(cu.cuDeviceGet(index))))


@contextmanager
def entered(device: Device) -> Iterator[None]:
    call(cu.cuCtxPushCurrent(primary_context(device.backends["cuda"])))
    try:
        yield
    finally:
        cu.cuCtxPopCurrent()


def describe_devices() -> list[Device]:
    if cu.cuInit(0)[0]:  # no GPU, or none that CUDA_VISIBLE_DEVICES allows
        return []
    return list(map(_describe, range(call(cu.cuDeviceGetCount()))))


def _describe(index: int) -> Device:
    device = call(cu.cuDeviceGet(index))

    def attribute(name: str) -> int:
        return int(call(cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device)))

    facts = facts_of(attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR") / 10)
    facts |= dict.fromkeys(("global_mem_size", "max_alloc_size"), int(call(cu.cuDeviceTotalMem(device))))
    facts |= {"max_shared_memory": attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")}
    return new_device(
        index,
        f"pci-{attribute('PCI_DOMAIN_ID')}-{attribute('PCI_BUS_ID')}-{attribute('PCI_DEVICE_ID')}",
        name=call(cu.cuDeviceGetName(256, device)).partition(b"\0")[0].decode().strip(),
        type="gpu",
        platform="NVIDIA CUDA",  # as its OpenCL driver has it, so that the GPU is one device in records too
        driver=_driver_version(),
        compute_units=attribute("MULTIPROCESSOR_COUNT"),
        cache_size=attribute("L2_CACHE_SIZE"),
        clock="events",
        **facts,
    )


def _driver_version() -> str:
    """The library's file is named after it; the API gives only the version of CUDA."""
    ctypes.CDLL("libcuda.so.1")
    with suppress(OSError), open("/proc/self/maps") as maps:  # noqa: PTH123
        versions = (line.rpartition("libcuda.so.")[2].strip() for line in maps if "libcuda.so." in line)
        if version := next((one for one in versions if "." in one), None):
            return version
    return f"CUDA {call(cu.cuDriverGetVersion()) / 1000:.2f}"
