"""The built-in runners."""

from ckrepo import hookimpl


@hookimpl
def ck_runners() -> dict[str, str]:
    return {
        "opencl": f"{__name__}.opencl.runner:OpenClRunner",
        "cuda": f"{__name__}.cuda.runner:CudaRunner",
        "native": f"{__name__}.native.runner:NativeRunner",
        "python": f"{__name__}.python:PythonRunner",
        "command": f"{__name__}.command.runner:CommandRunner",
    }
