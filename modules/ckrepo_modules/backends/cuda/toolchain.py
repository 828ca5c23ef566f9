"""Which NVRTC and headers a build would use, as far as that shows without loading them."""

import os
import sys
from functools import cache
from pathlib import Path

INSTALL = "install ck-lite's extra [cuda]"


@cache
def installed_toolchain() -> list[str]:
    wheels = (path.stem for folder in sys.path if folder for path in Path(folder).glob("nvidia_cuda_*.dist-info"))
    toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    return [*sorted(set(wheels)), Path(toolkit).resolve().name]
