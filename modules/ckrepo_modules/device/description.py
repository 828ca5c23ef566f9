"""What ck-lite knows of a device and of the machine that holds it."""

import os
import platform
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from ckrepo.names import derived_uid

HOST = "host"  # the backend of what runs on the processor itself, beside any device
POCL = "Portable Computing Language"
TYPES = ("gpu", "cpu", "accelerator")  # in the order in which the default is chosen
HOST_CLOCK, EVENT_CLOCK = "host", "events"  # values of the fact `clock`
_NOT_RECORDED = ("extensions",)  # long, and settled by the name and driver


@dataclass(frozen=True)
class Device:
    """`facts` are what `device.NAME` gives in an expression. `index` is its place in `list device`."""

    index: int
    facts: dict[str, Any]
    host: dict[str, Any]
    slot: str = "cpu"  # the piece of hardware: two drivers for one processor share it
    backends: dict[str, int] = field(default_factory=dict)  # those that reach it, each with its own index for it
    toolchain: str | None = None  # on another machine: a hash of its compilers and libraries

    @property
    def name(self) -> str:
        return str(self.facts["name"])

    @property
    def type(self) -> str:
        return str(self.facts["type"])

    @property
    def rank(self) -> int:
        return TYPES.index(self.type) if self.type in TYPES else len(TYPES)

    def serves(self, backend: str) -> bool:
        return backend == HOST or backend in self.backends

    @property
    def model(self) -> tuple[str, ...]:
        """Devices of one model are interchangeable."""
        return tuple(str(self.facts.get(key)) for key in ("name", "platform", "compute_units", "driver"))

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in self.facts.items() if key not in _NOT_RECORDED}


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


def new_device(index: int, slot: str, **facts: Any) -> Device:
    """`slot` names the hardware, such as by its bus address. `name` and `type` (one of TYPES) are required."""
    host = host_facts()
    texts = dict.fromkeys(("vendor", "platform", "driver"), "")
    memory = dict.fromkeys(("global_mem_size", "max_alloc_size"), host["memory"])
    absent = dict.fromkeys(("max_work_group_size", "local_mem_size", "cache_size", "compute_capability"), 0)
    others = {"compute_units": 1, "vector_width": 1, "fp64": True, "extensions": []}
    return Device(index, facts | {**texts, **memory, **absent, **others, **facts}, host, slot)


def host_device(host: dict[str, Any] | None = None) -> Device:
    """The processor itself: that of this machine, or of the one with these facts."""
    host = host_facts() if host is None else host
    facts = {"name": host.get("cpu", "CPU"), "type": "cpu", "platform": HOST, "driver": host.get("os")}
    memory = dict.fromkeys(("global_mem_size", "max_alloc_size"), host.get("memory"))
    return replace(new_device(-1, "cpu", **facts, **memory, compute_units=host.get("cores")), host=host)


def _processor_name() -> str:
    for line in _read("/proc/cpuinfo").splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def _read(path: str) -> str:
    with suppress(OSError), Path(path).open() as stream:
        return stream.read(2048)
    return ""
