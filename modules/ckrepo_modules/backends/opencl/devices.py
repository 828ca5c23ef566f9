"""Finds and opens OpenCL devices. It loads the drivers, so a command leaves it to its workers."""

import os
import sys
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from ckrepo import CkError, timer
from ckrepo_modules.backends.opencl.clock import ClockCheck, Span, events_tell_time, spans_of
from ckrepo_modules.device.description import EVENT_CLOCK, HOST_CLOCK, TYPES, Device, new_device

# It takes time and writes nothing, unless `turns` is 0: no turn makes `state` 0.
_PROBE = """
__kernel void probe(__global int* x, uint turns) {
    uint state = get_global_id(0) + 1;
    for (uint turn = 0; turn < turns; turn++) state = (state ^ state >> 7) * 2654435761u;
    if (state == 0 || turns == 0) x[0] = 42;
}"""
_PROBE_TURNS = 4096
# Each context and device of an application, with a queue there. Their indices are negative.
_adopted: dict[tuple[Any, Any], Any] = {}

warnings.simplefilter("ignore", cl.CompilerWarning)  # `compile` shows the build log itself


def find_platforms() -> list[Any]:
    """The wheel's own .icd file holds a placeholder path. A user who chose the drivers keeps that choice."""
    # The wheel puts it in lib/ beside site-packages' parent, whichever environment or user directory that is.
    places = (Path(folder, "..", "..", "libintelocl.so") for folder in sys.path if folder.endswith("-packages"))
    library = next(filter(Path.exists, places), None)
    if not library or {"OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"} & os.environ.keys():
        return list(cl.get_platforms())
    os.environ["OCL_ICD_FILENAMES"] = os.path.normpath(library)
    try:
        return list(cl.get_platforms())
    finally:  # the loader reads it once, and this may be an application's process
        del os.environ["OCL_ICD_FILENAMES"]


@cache
def _devices() -> list[Any]:
    """GPUs first. Of the CPU drivers Intel's comes first, being the fastest."""
    found: dict[tuple[Any, ...], Any] = {}
    with timer("find devices"), suppress(cl.Error):  # the loader reports "no platform" as an error
        for platform in find_platforms():
            with suppress(cl.Error):
                for position, device in enumerate(platform.get_devices()):
                    # One driver can be installed twice.
                    found.setdefault((platform.name, platform.version, device.name, position), device)
    return sorted(
        found.values(),
        key=lambda device: (TYPES.index(_type(device)), "Intel" not in device.platform.name and _type(device) == "cpu"),
    )


def _type(device: Any) -> str:
    if device.type & cl.device_type.CPU:
        return "cpu"
    return "gpu" if device.type & cl.device_type.GPU else "accelerator"


def describe_devices() -> list[Device]:
    return [new_device(index, _slot(device), **_facts(device)) for index, device in enumerate(_devices())]


def _facts(device: Any) -> dict[str, Any]:
    extensions = device.extensions.split()
    capability = 0.0
    if "cl_nv_device_attribute_query" in extensions:
        capability = device.compute_capability_major_nv + device.compute_capability_minor_nv / 10
    return {
        "name": device.name.strip(),
        "type": _type(device),
        "vendor": device.vendor.strip(),
        "platform": device.platform.name.strip(),
        "driver": device.driver_version.strip(),
        "compute_units": device.max_compute_units,
        "max_work_group_size": device.max_work_group_size,
        "max_work_item_sizes": list(device.max_work_item_sizes),
        "local_mem_size": device.local_mem_size,
        "global_mem_size": device.global_mem_size,
        "max_alloc_size": device.max_mem_alloc_size,
        "cache_size": device.global_mem_cache_size,
        "vector_width": device.native_vector_width_float,
        "fp64": "cl_khr_fp64" in extensions,
        "compute_capability": capability,
        "extensions": extensions,
    }


def _slot(device: Any) -> str:
    """The bus address, where the driver gives one: an index changes with CUDA_VISIBLE_DEVICES."""
    if _type(device) == "cpu":
        return "cpu"
    if "cl_nv_device_attribute_query" in device.extensions:
        return f"pci-{device.pci_domain_id_nv}-{device.pci_bus_id_nv}-{device.pci_slot_id_nv}"
    if "cl_amd_device_attribute_query" in device.extensions:
        return f"pci-{device.topology_amd.bus}-{device.topology_amd.device}"
    return f"{device.name}-{device.platform.get_devices().index(device)}"


@cache
def _open_context(index: int) -> Any:
    """Held here, since Intel's runtime frees a context that only its queue refers to."""
    return cl.Context([_devices()[index]])


def open_queue(device: Device) -> Any:
    """The device's one queue in this process, with profiling on."""
    index = device.backends["opencl"]
    return list(_adopted.values())[~index] if index < 0 else _open_queue(index)


def device_of(queue: Any) -> Device:
    """The device of an application's queue. Builds for it go into that queue's context."""
    if (place := (queue.context, queue.device)) not in _adopted:
        _adopted[place] = cl.CommandQueue(*place)
    index = ~list(_adopted).index(place)
    return replace(new_device(index, _slot(queue.device), **_facts(queue.device)), backends={"opencl": index})


@cache
def _open_queue(index: int) -> Any:
    device = _devices()[index]
    with timer("open device"):
        try:
            return cl.CommandQueue(_open_context(index), properties=cl.command_queue_properties.PROFILING_ENABLE)
        except cl.Error as error:
            raise CkError(f"cannot open {device.name.strip()}: {first_line(error)}") from error


def try_device(device: Device) -> dict[str, str]:
    """Raise unless the device builds and runs a kernel, and say which clock can time it."""
    queue = open_queue(device)
    answer = bytearray(4)
    with timer("try device"):
        try:
            buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, len(answer))
            kernel = cl.Kernel(cl.Program(queue.context, _PROBE).build(cache_dir=False), "probe")
            kernel.set_args(buffer, np.uint32(0))
            cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
            cl.enqueue_copy(queue, answer, buffer)
        except cl.Error as error:
            lines = [line for line in str(error).splitlines() if "error" in line.lower()]
            raise CkError(f"cannot build: {lines[0].strip() if lines else first_line(error)}") from error
    if 42 not in answer:
        raise CkError("a trivial kernel gave a wrong answer")

    def run(items: int) -> Span:
        event = cl.enqueue_nd_range_kernel(queue, kernel, (items,), (1,))
        queue.finish()
        return spans_of([event])[0]

    with timer("check clock"), suppress(cl.Error):  # a driver may have no times at all
        kernel.set_args(buffer, np.uint32(_PROBE_TURNS))
        if events_tell_time(run, ClockCheck()):
            return {"clock": EVENT_CLOCK}
    return {"clock": HOST_CLOCK}


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
