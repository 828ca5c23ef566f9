"""The built-in runners."""

from ckrepo import hookimpl


@hookimpl
def ck_runners() -> dict[str, str]:
    return {
        "opencl": f"{__name__}.opencl.runner:OpenClRunner",
        "cuda": f"{__name__}.cuda.runner:CudaRunner",
        "native": f"{__name__}.native.runner:NativeRunner",
        "triton": f"{__name__}.triton.runner:TritonRunner",
        "python": f"{__name__}.python.runner:PythonRunner",
        "torch": f"{__name__}.python.runner:TorchRunner",
        "cupy": f"{__name__}.python.runner:CupyRunner",
        "jax": f"{__name__}.python.runner:JaxRunner",
        "command": f"{__name__}.command.runner:CommandRunner",
    }
