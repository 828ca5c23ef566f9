"""`list device`."""

from typing import Any

from ckrepo.terminal import format_table
from ckrepo_modules.device.selection import all_backends, find_devices, find_fault, install_advice


def list_devices() -> dict[str, Any]:
    """List the devices, and try a small kernel on each."""
    found = [(device, find_fault(device, anew=True)) for device in find_devices(all_backends())]
    default = min((device for device, fault in found if not fault), key=lambda one: one.rank, default=None)
    return {
        "lst": [
            {"data_uoa": device.name, "index": device.index, "backends": list(device.backends), **device.facts}
            | {"usable": not fault, "fault": fault, "default": device is default}
            for device, fault in found
        ]
    }


def show_devices(result: dict[str, Any]) -> str:
    if not result["lst"]:
        return f"No OpenCL device was found; {install_advice(all_backends())}."
    rows = [
        (
            *(device[key] for key in ("index", "type", "name", "platform", "driver", "compute_units")),
            round(device["global_mem_size"] / 2**30, 1),
            device.get("clock"),
            device["fault"] or ("ok, the default" if device["default"] else "ok"),
        )
        for device in result["lst"]
    ]
    table = format_table(("index", "type", "name", "platform", "driver", "units", "GiB", "clock", "state"), rows)
    return (
        table
        if any(device["usable"] for device in result["lst"])
        else f"{table}\nNone works; {install_advice(all_backends())}."
    )
