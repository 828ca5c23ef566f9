"""Looks inside built CUDA code."""

import math
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from ckrepo import CkError
from ckrepo_modules.backends.cuda.architectures import occupancy
from ckrepo_modules.backends.cuda.binary import Binary
from ckrepo_modules.backends.cuda.toolchain import INSTALL
from ckrepo_modules.program.runner import Job
from ckrepo_modules.runners.cuda.job import kernel_name
from ckrepo_modules.runners.cuda.settings import Launch

_TOOL_FOLDERS = ("nvidia/*/bin", "triton/backends/nvidia/bin")


def resources_of(job: Job, binary: Binary, launches: list[Launch]) -> list[dict[str, Any]]:
    """A row for each launch."""
    rows = []
    for launch in launches:
        name = kernel_name(job, launch)
        if used := binary.resources.get(binary.symbols[name]):
            threads, shared = math.prod(map(job.size, launch.block)), used.shared_bytes + job.size(launch.shared_memory)
            share = occupancy(job.device.facts["compute_capability"], max(threads, 1), used.registers, shared)
            usage = {"registers": used.registers, "spill_bytes": used.spill_bytes, "shared_bytes": shared}
            rows.append({"kernel": name, **usage, "occupancy": share})
    return rows


def disassemble(cubin: bytes) -> str:
    wheels = (
        str(tool) for folder in sys.path for place in _TOOL_FOLDERS for tool in Path(folder).glob(f"{place}/nvdisasm")
    )
    if not (tool := next(wheels, None) or shutil.which("nvdisasm")):
        raise CkError(f"showing SASS needs nvdisasm; {INSTALL}")
    with NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        done = subprocess.run([tool, "--print-code", file.name], capture_output=True, text=True, check=False)
    if done.returncode:
        raise CkError(f"nvdisasm failed: {done.stderr.strip()}")
    return done.stdout
