"""Chooses devices from what `--device` says."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from ckrepo import CkError, home, timer
from ckrepo.errors import nearest
from ckrepo.files import write_atomically
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.device.description import Device, known_as
from ckrepo_modules.device.worker import PointFailure, leave_worker, take_worker

INSTALL_ADVICE = (
    "install your GPU's OpenCL driver, or one for the CPU: ck-lite's extra [cpu] "
    "(pip install intel-opencl-rt intel-cmplr-lib-rt; x86-64) or Debian's pocl-opencl-icd"
)
_OPENCL = "ckrepo_modules.device.opencl"
_DRIVER_SECONDS = 120


class NoDeviceError(CkError):
    """No OpenCL device works on this machine."""


def find_devices() -> list[Device]:
    with timer("start worker"):
        worker = take_worker()
        try:
            devices: list[Device] = worker.call(f"{_OPENCL}:describe_devices", timeout=_DRIVER_SECONDS)
        except PointFailure as failure:
            raise NoDeviceError(f"the OpenCL drivers failed to load ({failure}); {INSTALL_ADVICE}") from failure
        finally:
            leave_worker(worker)
    return devices


def find_fault(device: Device, *, anew: bool = False) -> str | None:
    """Why the device cannot be used, if so. One that has worked with this driver is not tried again unless `anew`."""
    proof: Path = home.cache_dir() / "devices" / digest_of(device.model, device.host["machine"])
    if proof.exists() and not anew:
        return None
    worker = take_worker()
    try:
        worker.call(f"{_OPENCL}:try_device", device.index, timeout=_DRIVER_SECONDS)
    except CkError as error:
        proof.unlink(missing_ok=True)
        return str(error)
    finally:
        leave_worker(worker)
    with suppress(OSError):
        write_atomically(proof, b"", durable=False)
    return None


def choose_devices(wishes: list[str]) -> list[Device]:
    """For each wish the first working device that it names; with none, the first working GPU, else a CPU."""
    devices = find_devices()
    if not devices:
        raise NoDeviceError(f"no OpenCL device was found; {INSTALL_ADVICE}")
    if [wish.lower() for wish in wishes] == ["all"]:
        return [device for device in devices if not find_fault(device)] or [_first_working(devices)]
    chosen = [_first_working(devices_named(wish, devices)) for wish in wishes] or [_first_working(devices)]
    return list({device.index: device for device in chosen}.values())


def devices_named(wish: str, devices: list[Device]) -> list[Device]:
    """By index, type, or part of the name of the device or its platform."""
    wish = wish.strip().casefold()
    if wish.isdecimal() and int(wish) < len(devices):
        named = [device for device in devices if device.index == int(wish)]
    elif wish in ("cpu", "gpu"):
        named = [device for device in devices if device.type == wish]
    elif wish.isdecimal() and len(wish) < 3:  # a longer number is a model's, such as 4090
        named = []
    else:
        named = [device for device in devices if wish == device.name.casefold()]
        named = named or [device for device in devices if wish in known_as(device.facts)]
    if not named:
        choices = ", ".join(f"{device.index} ({device.type}, {device.name})" for device in devices)
        near = nearest(wish, {device.type for device in devices} | {device.name for device in devices})
        raise CkError(f"no device {wish!r} here, only {choices}" + (f"; did you mean {near!r}?" if near else ""))
    return named


def _first_working(devices: list[Device]) -> Device:
    faults = []
    for device in devices:
        if not (fault := find_fault(device)):
            return device
        faults.append(f"{device.name}: {fault}")
    cannot_write = any(os.strerror(code) in fault for fault in faults for code in (errno.EACCES, errno.EROFS))
    advice = "set CK_LITE_HOME to a directory that you can write" if cannot_write else INSTALL_ADVICE
    raise NoDeviceError(f"no usable OpenCL device ({'; '.join(faults)}); {advice}")
