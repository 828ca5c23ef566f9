"""Has PoCL finish its compiling at build time.

It compiles a kernel again for each work-group size at its first launch, which would fall to the one process that
measures, while the builders stand idle.
"""

import os
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

from ckrepo_modules.common.expressions import ExpressionError
from ckrepo_modules.device.description import POCL
from ckrepo_modules.device.worker_main import in_worker
from ckrepo_modules.program.runner import Job
from ckrepo_modules.runners.opencl.settings import Launch

_SMALL_GRID = 65535  # work-items along each side


def launch_shape(job: Job, launches: list[Launch]) -> str | None:
    """PoCL's name for these launches, if they are all alike: it compiles each shape for every kernel.

    Only a worker asks for one, since that takes a fork.
    """
    if job.device.facts["platform"] != POCL or job.device.type != "cpu" or not in_worker():
        return None
    shapes = set()
    with suppress(ExpressionError):  # one may name an array, which is not made yet
        for launch in launches:
            if job.value(launch.when):
                local = [*map(job.size, launch.local_size or [0]), 1, 1][:3]
                is_small = max(map(job.size, launch.global_size)) < _SMALL_GRID
                shapes.add(
                    "-".join([*map(str, local), "goffs0", *["smallgrid"] * is_small]) if min(local) > 0 else None
                )
        return shapes.pop() if len(shapes) == 1 else None
    return None


def binary_for(program: Any, shape: str) -> bytes:
    """The program's binary, with code for that shape. Up to version 5, PoCL reads the variable once in a process."""
    with TemporaryFile() as file:
        if (child := os.fork()) == 0:
            try:
                os.environ["POCL_BINARY_SPECIALIZE_WG"] = shape
                file.write(program.binaries[0])
                file.flush()
                os._exit(0)
            finally:
                os._exit(1)
        failed = os.waitpid(child, 0)[1]
        file.seek(0)
        return bytes(program.binaries[0]) if failed else file.read()
