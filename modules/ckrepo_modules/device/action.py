"""`list device`."""

from typing import Any

from ckrepo.terminal import format_table
from ckrepo_modules.device.selection import INSTALL_ADVICE, find_devices, find_fault


def list_devices() -> dict[str, Any]:
    """List the OpenCL devices, and try a small kernel on each."""
    found = [(device, find_fault(device, anew=True)) for device in find_devices()]
    default = next((device for device, fault in found if not fault), None)
    return {
        "lst": [
            {"data_uoa": device.name, "index": device.index, **device.facts}
            | {"usable": not fault, "fault": fault, "default": device is default}
            for device, fault in found
        ]
    }


def show_devices(result: dict[str, Any]) -> str:
    if not result["lst"]:
        return f"No OpenCL device was found; {INSTALL_ADVICE}."
    rows = [
        (
            *(device[key] for key in ("index", "type", "name", "platform", "driver", "compute_units")),
            round(device["global_mem_size"] / 2**30, 1),
            device["fault"] or ("ok, the default" if device["default"] else "ok"),
        )
        for device in result["lst"]
    ]
    table = format_table(("index", "type", "name", "platform", "driver", "units", "GiB", "state"), rows)
    return table if any(device["usable"] for device in result["lst"]) else f"{table}\nNone works; {INSTALL_ADVICE}."
