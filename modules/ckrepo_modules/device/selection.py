"""Chooses devices from what `--device` says."""

import errno
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ckrepo import CkError, timer
from ckrepo.errors import nearest
from ckrepo.registry import registry
from ckrepo_modules.device.backend import find_backend
from ckrepo_modules.device.description import HOST, TYPES, Device, host_device, known_as
from ckrepo_modules.device.idle_worker import leave_worker, take_worker
from ckrepo_modules.device.probes import forget_probe, keep_probe, recall_probe
from ckrepo_modules.device.worker import InProcessWorker, PointFailure, Worker, WorkerProcess

_BACKEND = "ckrepo_modules.device.backend"
_DRIVER_SECONDS = 120


class NoDeviceError(CkError):
    """No device of the wanted backends works on this machine."""


def all_backends() -> list[str]:
    return [name for name in registry().providers().get("ck_backends", {}) if name != HOST]


def install_advice(backends: Iterable[str]) -> str:
    return "; ".join(find_backend(name).advice for name in backends)


def find_devices(backends: Sequence[str]) -> list[Device]:
    """A GPU that several backends reach is one device. A processor is one for each of its drivers."""
    devices: list[Device] = []
    for name in backends:
        try:
            found = _ask_driver([name], "list_devices_of", name)
        except PointFailure as failure:
            backend = find_backend(name)
            raise NoDeviceError(
                f"the {backend.title} drivers failed to load ({failure}); {backend.advice}"
            ) from failure
        for device in found:
            same = (one for one in devices if one.slot == device.slot != "cpu" and name not in one.backends)
            if known := next(same, None):
                known.backends[name] = device.index
                known.facts.update(device.facts | known.facts)
            else:
                devices.append(replace(device, index=len(devices), backends={name: device.index}))
    return devices


def imagined_device(architecture: str) -> Device:
    for name in all_backends():
        if device := find_backend(name).imagine_device(architecture):
            return replace(device, backends={name: device.index})
    raise CkError(f"no backend builds for the architecture {architecture!r}; give one such as sm_90")


def _ask_driver(backends: Collection[str], function: str, argument: object) -> Any:
    with timer("start worker"):
        worker = worker_for(backends)
        try:
            return worker.call(f"{_BACKEND}:{function}", argument, timeout=_DRIVER_SECONDS)
        finally:
            leave_worker(worker)


def worker_for(backends: Collection[str], variables: Mapping[str, str] | None = None, *, new: bool = False) -> Worker:
    is_simulated = backends and all(find_backend(name).in_process for name in backends)
    return InProcessWorker() if is_simulated else WorkerProcess(variables) if variables or new else take_worker()


def find_fault(device: Device, *, anew: bool = False) -> str | None:
    """Why the device cannot be used, if so. Otherwise what trying it showed, such as its `clock`, joins its facts.

    One that has worked with this driver is not tried again unless `anew`.
    """
    if anew or (learnt := recall_probe(device)) is None:
        try:
            learnt = _ask_driver(device.backends, "try_device", device)
        except CkError as error:
            forget_probe(device)
            return str(error)
        keep_probe(device, learnt)
    device.facts.update(learnt)
    return None


def choose_devices(wishes: list[str], backends: Sequence[str]) -> list[Device]:
    """For each wish the first working device that it names; with none, the first working GPU, else a CPU.

    They are devices of these backends, or with none the host.
    """
    by_index = any(wish.strip().isdecimal() for wish in wishes)  # indices are those of `list device`
    known = find_devices(all_backends() if by_index else backends)
    if not backends:
        for wish in wishes:
            if wish.strip().lower() not in ("all", HOST):
                _check_names_processor(wish, known)
        return [host_device()]
    devices = [device for device in known if device.backends.keys() & backends]
    if not devices:
        raise NoDeviceError(f"no {_titles(backends)} device was found; {install_advice(backends)}")
    devices.sort(key=lambda device: device.rank)
    if [wish.lower() for wish in wishes] == ["all"]:
        return [device for device in devices if not find_fault(device)] or [_first_working(devices)]
    chosen = [_first_working(_named(wish, devices)) for wish in wishes] or [_first_working(devices)]
    return list({device.index: device for device in chosen}.values())


def _check_names_processor(wish: str, known: list[Device]) -> None:
    with suppress(CkError):
        if _named(wish, [host_device()]):
            return
    if _named(wish, known or [host_device(), *find_devices(all_backends())])[0].type != "cpu":
        raise CkError(f"these variants run on the host, not on the device {wish!r}; give --device=cpu, or none")


def _titles(backends: Iterable[str]) -> str:
    return " or ".join(find_backend(name).title for name in backends)


def _named(wish: str, devices: list[Device]) -> list[Device]:
    """By index, type, or part of the name of the device or its platform."""
    wish = wish.strip().casefold()
    if wish.isdecimal() and int(wish) in (device.index for device in devices):
        named = [device for device in devices if device.index == int(wish)]
    elif wish in TYPES:
        named = [device for device in devices if device.type == wish]
    elif wish.isdecimal() and len(wish) < 3:  # a longer number is a model's, such as 4090
        named = []
    else:
        named = [device for device in devices if wish == device.name.casefold()]
        named = named or [device for device in devices if wish in known_as(device.facts)]
    if not named:
        choices = ", ".join(
            f"{device.index if device.backends else HOST} ({device.type}, {device.name})" for device in devices
        )
        near = nearest(wish, {device.type for device in devices} | {device.name for device in devices})
        raise CkError(f"no device {wish!r} here, only {choices}" + (f"; did you mean {near!r}?" if near else ""))
    return named


def _first_working(devices: list[Device]) -> Device:
    faults = []
    for device in devices:
        if not (fault := find_fault(device)):
            return device
        faults.append(f"{device.name}: {fault}")
    backends = dict.fromkeys(name for device in devices for name in device.backends)
    cannot_write = any(os.strerror(code) in fault for fault in faults for code in (errno.EACCES, errno.EROFS))
    advice = "set CK_LITE_HOME to a directory that you can write" if cannot_write else install_advice(backends)
    raise NoDeviceError(f"no usable {_titles(backends)} device ({'; '.join(faults)}); {advice}")
