"""The OpenCL backend. What loads the drivers is imported only in a worker."""

from ckrepo_modules.device.backend import Backend, Context, Device


class OpenClBackend(Backend):
    title = "OpenCL"
    advice = (
        "install your GPU's OpenCL driver, or one for the CPU: ck-lite's extra [cpu] "
        "(pip install intel-opencl-rt intel-cmplr-lib-rt; x86-64) or Debian's pocl-opencl-icd"
    )

    def find_devices(self) -> list[Device]:
        from ckrepo_modules.backends.opencl.devices import describe_devices

        return describe_devices()

    def open(self, device: Device) -> Context:
        from ckrepo_modules.backends.opencl.context import OpenClContext

        return OpenClContext(device)

    def try_device(self, device: Device) -> dict[str, str]:
        from ckrepo_modules.backends.opencl.devices import try_device

        return try_device(device)
