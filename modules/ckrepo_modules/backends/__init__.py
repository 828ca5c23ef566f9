"""The built-in backends, which own devices."""

from ckrepo import hookimpl


@hookimpl
def ck_backends() -> dict[str, str]:
    return {
        "host": f"{__name__}.host:HostBackend",
        "opencl": f"{__name__}.opencl.backend:OpenClBackend",
        "cuda": f"{__name__}.cuda.backend:CudaBackend",
    }
