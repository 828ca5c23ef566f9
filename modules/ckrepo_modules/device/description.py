"""What ck-lite knows of a device and of the machine that holds it."""

import os
import platform
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ckrepo.names import derived_uid

HOST_INDEX = -1
POCL = "Portable Computing Language"
_NOT_RECORDED = ("extensions",)  # long, and settled by the name and driver


@dataclass(frozen=True)
class Device:
    """`facts` are what `device.NAME` gives in an expression. `index` is its place in `list device`."""

    index: int
    facts: dict[str, Any]
    host: dict[str, Any]
    slot: str = "cpu"  # the piece of hardware: two drivers for one processor share it
    toolchain: str | None = None  # on another machine: a hash of its compilers and libraries

    @property
    def name(self) -> str:
        return str(self.facts["name"])

    @property
    def type(self) -> str:
        return str(self.facts["type"])

    @property
    def is_opencl(self) -> bool:
        return self.index != HOST_INDEX

    @property
    def model(self) -> tuple[str, ...]:
        """Devices of one model are interchangeable."""
        return model_of(self.facts)

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in self.facts.items() if key not in _NOT_RECORDED}


def model_of(facts: dict[str, Any]) -> tuple[str, ...]:
    return tuple(str(facts.get(key)) for key in ("name", "platform", "compute_units", "driver"))


def known_as(facts: dict[str, Any]) -> str:
    """The text that a part of a name, given as `--device`, is looked for in."""
    platform = str(facts.get("platform") or "").replace(POCL, f"{POCL} PoCL")
    return f"{facts.get('name') or ''}\n{platform}".casefold()


@cache
def host_facts() -> dict[str, Any]:
    """`machine` tells machines apart without naming them."""
    return {
        "machine": derived_uid("machine", _read("/etc/machine-id"), platform.node()),
        "cpu": _processor_name(),
        "cores": usable_cores(),
        "memory": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        "os": f"{platform.system()} {platform.release()} {platform.machine()}",
        "python": platform.python_version(),
    }


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def host_device(host: dict[str, Any] | None = None) -> Device:
    """The processor itself: that of this machine, or of the one with these facts."""
    host = host_facts() if host is None else host
    facts = {"name": host.get("cpu", "CPU"), "type": "cpu", "vendor": "", "platform": "host", "driver": host.get("os")}
    limits = {"compute_units": host.get("cores")} | dict.fromkeys(
        ("global_mem_size", "max_alloc_size"), host.get("memory")
    )
    absent = dict.fromkeys(("max_work_group_size", "local_mem_size", "cache_size", "compute_capability"), 0)
    return Device(HOST_INDEX, facts | limits | absent | {"vector_width": 1, "fp64": True, "extensions": []}, host)


def _processor_name() -> str:
    for line in _read("/proc/cpuinfo").splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def _read(path: str) -> str:
    with suppress(OSError), Path(path).open() as stream:
        return stream.read(2048)
    return ""
