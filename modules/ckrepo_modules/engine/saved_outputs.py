"""`--save-outputs`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.description.schema import BFLOAT16


def save_arrays(directory: Path, job: Job, arrays: Mapping[str, Any]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    # A .npz file cannot name bfloat16, and float32 holds it exactly.
    named = {name: one.astype(np.float32) if one.dtype.name == BFLOAT16 else one for name, one in arrays.items()}
    np.savez(_file_of(directory, job), **named)


def _file_of(directory: Path, job: Job) -> Path:
    dataset = [job.problem.dataset.name] if job.problem.dataset else []
    words = "-".join(
        [job.program.name, job.variant.name, *dataset, *(f"{key}={value}" for key, value in job.params.items())]
    )
    name = "".join(letter if letter.isalnum() or letter in "=._-" else "_" for letter in words)
    if name != words or len(name) > 200:
        name = f"{name[:200]}-{digest_of(words)[:8]}"
    return directory / f"{name}.npz"
