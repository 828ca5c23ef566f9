"""Keeps what trying a device showed, once for each device and driver."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ckrepo import CkError, home
from ckrepo.documents import read_json, strict_json
from ckrepo.files import write_atomically
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.device.description import Device


def recall_probe(device: Device) -> dict[str, Any] | None:
    """The facts that were learnt, if the device has worked."""
    with suppress(OSError, CkError):
        if isinstance(facts := read_json(_path(device)), dict):
            return facts
    return None


def keep_probe(device: Device, facts: dict[str, Any]) -> None:
    with suppress(OSError):
        write_atomically(_path(device), strict_json(facts).encode(), durable=False)


def forget_probe(device: Device) -> None:
    with suppress(OSError):
        _path(device).unlink()


def _path(device: Device) -> Path:
    return home.cache_dir() / "devices" / digest_of(device.model, device.host["machine"], list(device.backends))
