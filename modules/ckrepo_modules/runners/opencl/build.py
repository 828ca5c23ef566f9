"""Builds a job's OpenCL program."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pyopencl as cl

from ckrepo import CkError
from ckrepo_modules.backends.opencl.binaries import Built, build_cached
from ckrepo_modules.backends.opencl.devices import open_queue
from ckrepo_modules.backends.opencl.variables import driver_variables
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.user_code import call_with, load_function
from ckrepo_modules.program.runner import Job, PointFailure
from ckrepo_modules.runners.kernels.headers import FOLDER_LINK
from ckrepo_modules.runners.kernels.options import fill_in
from ckrepo_modules.runners.opencl import pocl
from ckrepo_modules.runners.opencl.macros import Macros, builds_of
from ckrepo_modules.runners.opencl.settings import Settings

_UNDECLARED = re.compile(r"""identifier ['"](\w+)['"]""")
_STAGED = re.compile(rf"{FOLDER_LINK}\d+/")
_MOST_LOADED = 16  # a sweep meets the same few builds at each size


_loaded: dict[tuple[str, int], tuple[Built, dict[str, Any]]] = {}


def built_and_report(job: Job, macros: Macros, build_id: str) -> tuple[Built, dict[str, Any]]:
    key = build_id, job.device.backends["opencl"]
    if key not in _loaded:
        if len(_loaded) == _MOST_LOADED:
            del _loaded[next(iter(_loaded))]
        built = _build_job(job, macros, build_id)
        _loaded[key] = built, _report(built, open_queue(job.device).device)
    return _loaded[key]


def _report(built: Built, device: Any) -> dict[str, Any]:
    info = cl.kernel_work_group_info
    return {
        "log": built.log,
        "resources": [
            {
                "kernel": kernel.function_name,
                "max_work_group": kernel.get_work_group_info(info.WORK_GROUP_SIZE, device),
                "local_bytes": kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device),
                "private_bytes": kernel.get_work_group_info(info.PRIVATE_MEM_SIZE, device),
            }
            for kernel in built.program.all_kernels()
        ],
    }


def _build_job(job: Job, macros: Macros, build_id: str) -> Built:
    own: Settings = job.variant.settings
    options = fill_in(own.options, job.names)
    options += ["-cl-nv-verbose"] if job.device.facts["compute_capability"] else []  # registers, in the log
    # Drivers keep caches of their own, by the text.
    text = f"// {digest_of(own.digest, driver_variables())}\n{own.text_with(macros)}"
    shape = pocl.launch_shape(job, builds_of(job)[macros])
    try:
        return build_cached(
            open_queue(job.device),
            build_id,
            text,
            options,
            _rewriter(job),
            partial(pocl.binary_for, shape=shape) if shape else None,
            own.source.headers.staged,
        )
    except PointFailure as failure:
        message, log = (_STAGED.sub("", words) for words in (str(failure), failure.log))
        if (unknown := _UNDECLARED.search(message)) and unknown[1] in job.names:
            message += f"; to make {unknown[1]} a macro, add 'defines: [{unknown[1]}]' to the variant"
        raise PointFailure(failure.status, message, log) from failure


def _rewriter(job: Job) -> Callable[[bytes], bytes] | None:
    if not (function := job.variant.settings.rewrite_binary):
        return None

    def rewrite(binary: bytes) -> bytes:
        try:
            made = call_with(load_function(job.program.files[function.file], function.name), {"binary": binary})
        except CkError as error:
            raise PointFailure("build_failed", str(error)) from error
        if not isinstance(made, bytes | bytearray | memoryview):
            raise PointFailure("build_failed", f"{function.name}() must return bytes, not {type(made).__name__}")
        return bytes(made)

    return rewrite
