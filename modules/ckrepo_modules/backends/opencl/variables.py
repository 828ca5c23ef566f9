"""The environment variables by which OpenCL drivers change what they build, or how they run it."""

import re
from functools import cache

from ckrepo_modules.device.worker import inherited_environment

_OF_A_DRIVER = re.compile(
    r"(CL|OCL|OPENCL|OCLGRIND|POCL|CLVK|CLSPV"
    r"|RUSTICL|CLOVER|CLC|MESA|GALLIUM|GALLIVM|LP|NIR|ZINK|RADV|ACO"  # Mesa's
    r"|CUDA|__NV|__CL|AMD|GPU|HSA|ROC|ROCR|INTEL|IGC|VOLCANO)_\w+"
    r"|NEO\w+|PYOPENCL_BUILD_OPTIONS|CPATH|C_INCLUDE_PATH"
)
# These choose a device, whose model is known anyway, or only say where files are kept.
_NO_EFFECT = re.compile(r"OCL_ICD_\w+|\w+_(VISIBLE_DEVICES|DEVICE_ORDER|DEVICE_ORDINAL|HOME)|\w+_CACHE_(DIR|PATH)")


def driver_variables() -> dict[str, str]:
    """Their values may be private, so only a hash of them is kept."""
    return {name: value for name, value in inherited_environment().items() if _counts(name)}


@cache
def _counts(name: str) -> bool:
    return bool(_OF_A_DRIVER.fullmatch(name)) and not _NO_EFFECT.fullmatch(name)
