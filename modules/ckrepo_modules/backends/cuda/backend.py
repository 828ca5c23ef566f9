"""The CUDA backend. What loads the driver is imported only in a worker."""

import ctypes
import re
from contextlib import AbstractContextManager
from functools import cached_property
from importlib.util import find_spec

from ckrepo import CkError
from ckrepo_modules.backends.cuda.architectures import facts_of
from ckrepo_modules.backends.cuda.toolchain import INSTALL
from ckrepo_modules.device.backend import Backend, Context, Device, new_device


class CudaBackend(Backend):
    title = "CUDA"
    builds_on_device = False

    @cached_property
    def advice(self) -> str:  # type: ignore[override]
        step = "check that NVIDIA's driver is installed and sees a GPU" if has_bindings() else INSTALL
        return f"for CUDA, {step}; `compile --arch=sm_90` needs no GPU"

    def find_devices(self) -> list[Device]:
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            return []
        if not has_bindings():
            return []
        from ckrepo_modules.backends.cuda.driver import describe_devices

        return describe_devices()

    def open(self, device: Device) -> Context:
        from ckrepo_modules.backends.cuda.context import CudaContext

        return CudaContext(device)

    def entered(self, device: Device) -> AbstractContextManager[None]:
        from ckrepo_modules.backends.cuda.driver import entered

        return entered(device)

    def imagine_device(self, architecture: str) -> Device | None:
        if not (found := re.fullmatch(r"sm_(\d{2,3})[af]?", architecture)):
            return None
        if not has_bindings():
            raise CkError(f"to build for {architecture}, {INSTALL}")
        facts = facts_of(int(found[1]) / 10)  # as on the real device, with its own instructions such as sm_90a's
        return new_device(0, "none", name=architecture, type="gpu", platform="NVIDIA CUDA", compute_units=128, **facts)


def has_bindings() -> bool:
    return bool(find_spec("cuda") and find_spec("cuda.bindings"))
