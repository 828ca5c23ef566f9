"""Builds OpenCL programs, and keeps their binaries."""

import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import pyopencl as cl

from ckrepo import CkError, timer
from ckrepo.files import staged_directory
from ckrepo_modules.common.user_code import call_with, load_function
from ckrepo_modules.device.opencl import first_line, open_queue
from ckrepo_modules.program.runner import Job, PointFailure, build_path
from ckrepo_modules.runners.opencl import pocl
from ckrepo_modules.runners.opencl.includes import in_users_lines
from ckrepo_modules.runners.opencl.settings import Settings, macros
from ckrepo_modules.runners.opencl.signature import OPTION, Parameter, read_parameters

_TOO_MUCH_LOCAL_MEMORY = re.compile(r"uses too much shared data.*|local memory .*exceeds limit.*")
_UNDECLARED = re.compile(r"""identifier ['"](\w+)['"]""")
_PYOPENCL_FOOTER = re.compile(r"^\((options:|source saved as) .*", re.MULTILINE)

_MOST_LOADED = 16  # a sweep meets the same few builds at each size


class Built(NamedTuple):
    program: Any
    log: str
    parameters: dict[str, list[Parameter]]


_loaded: dict[tuple[str, int], tuple[Built, dict[str, Any]]] = {}


def built_and_report(job: Job, build_id: str) -> tuple[Built, dict[str, Any]]:
    key = build_id, job.device.index
    if key not in _loaded:
        if len(_loaded) == _MOST_LOADED:
            del _loaded[next(iter(_loaded))]
        built = _build_job(job, build_id)
        _loaded[key] = built, _report(built, open_queue(job.device.index).device)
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


def _build_job(job: Job, build_id: str) -> Built:
    own: Settings = job.variant.settings
    # As lines of the source, since a -D option cannot hold a space.
    defined = "".join(f"#define {name} {value}\n" for name, value in macros(job).items())
    options = [*own.options, *(["-I", str(job.program.directory)] if "#include" in own.text else [])]
    options += ["-cl-nv-verbose"] if job.device.facts["compute_capability"] else []  # registers, in the log
    text = f"// {own.digest}\n{defined}{own.text}\n"
    try:
        return build_cached(
            open_queue(job.device.index), build_id, text, options, _rewriter(job), pocl.launch_shape(job)
        )
    except PointFailure as failure:
        if (unknown := _UNDECLARED.search(str(failure))) and unknown[1] in job.names:
            advice = f"; to make {unknown[1]} a macro, add 'defines: [{unknown[1]}]' to the variant"
            raise PointFailure(failure.status, f"{failure}{advice}", failure.log) from failure
        raise


def _rewriter(job: Job) -> Callable[[bytes], bytes] | None:
    if not (function := job.variant.settings.rewrite_binary):
        return None

    def rewrite(binary: bytes) -> bytes:
        try:
            return bytes(call_with(load_function(job.program.files[function.file], function.name), {"binary": binary}))
        except CkError as error:
            raise PointFailure("build_failed", str(error)) from error

    return rewrite


def build_cached(
    queue: Any,
    build_id: str,
    text: str,
    options: list[str],
    rewrite: Callable[[bytes], bytes] | None = None,
    pocl_shape: str | None = None,
) -> Built:
    """The program is always loaded from its binary, so a first run measures what later ones do."""
    directory = build_path(build_id)
    with suppress(OSError, ValueError, PointFailure), timer("load binary"):
        binary, log = (directory / "binary").read_bytes(), (directory / "log").read_text()
        parameters = msgspec.json.decode((directory / "parameters").read_bytes(), type=dict[str, list[Parameter]])
        return Built(_build(_from_binary(queue, binary), options), log, parameters)
    with timer("build"):
        shutil.rmtree(directory, ignore_errors=True)  # the driver refused what was there
        compiled = _build(cl.Program(queue.context, text), [*options, OPTION], text)
        parameters = read_parameters(compiled)
        binary = pocl.binary_for(compiled, pocl_shape) if pocl_shape else compiled.binaries[0]
        binary = rewrite(binary) if rewrite else binary
        program = _build(_from_binary(queue, binary), options)
        log = (program if rewrite else compiled).get_build_info(queue.device, cl.program_build_info.LOG).strip()
        log = in_users_lines(log, text)
        with suppress(OSError), staged_directory(directory) as stage:  # a full disk costs only speed
            (stage / "binary").write_bytes(binary)
            (stage / "log").write_text(log)
            (stage / "parameters").write_bytes(msgspec.json.encode(parameters))
    return Built(program, log, parameters)


def _build(program: Any, options: list[str], text: str = "") -> Any:
    try:
        return program.build(options, cache_dir=False)
    except cl.Error as error:
        # pyopencl puts the compiler's log after a line that names the device.
        log = _PYOPENCL_FOOTER.sub("", re.split(r"Build on <.*>:", str(error))[-1]).strip()
        log = in_users_lines(log, text)
        if excess := _TOO_MUCH_LOCAL_MEMORY.search(log):
            raise PointFailure("skipped", f"its local memory is beyond the device's limit: {excess[0]}", log) from error
        errors = [line.strip() for line in log.splitlines() if re.search(r"\berror\b", line, re.IGNORECASE)]
        raise PointFailure("build_failed", errors[0] if errors else first_line(error), log) from error


def _from_binary(queue: Any, binary: bytes) -> Any:
    try:
        return cl.Program(queue.context, [queue.device], [binary])
    except cl.Error as error:
        raise PointFailure("build_failed", f"the driver refused the binary: {first_line(error)}") from error
