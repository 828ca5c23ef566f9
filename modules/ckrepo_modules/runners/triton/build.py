"""Compiles a Triton function for an architecture, which needs no GPU."""

import re
import subprocess
from tempfile import NamedTemporaryFile
from typing import Any

from ckrepo.errors import suggest
from ckrepo_modules.backends.cuda.binary import Binary, Resources
from ckrepo_modules.common import python_reads
from ckrepo_modules.common.user_code import UserCodeError, load_function
from ckrepo_modules.engine.undeclared import checked_reads
from ckrepo_modules.program.data.libraries import import_library
from ckrepo_modules.program.runner import Job, PointFailure
from ckrepo_modules.runners.triton.arguments import TYPES, Pointer, kind_of, options_of, values_of
from ckrepo_modules.runners.triton.settings import OPTIONS

_ALIGNED = [["tt.divisibility", 16]]


def compile_kernel(job: Job) -> Binary:
    triton, (file, name) = import_library("triton"), job.variant.settings.function
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    with checked_reads(job):
        try:
            decorated = load_function(job.program.checked_file(file), name)
            function, values = _unwrapped(triton, decorated, options_of(job) | values_of(job))
            options = {key: values[key] for key in OPTIONS if key in values}
            signature, constexprs, hints = _specialise(triton, function, values, job)
            target = GPUTarget("cuda", round(10 * job.device.facts["compute_capability"]), 32)
            kernel = triton.compile(ASTSource(function, signature, constexprs, hints), target, options)
        except PointFailure:
            raise
        except UserCodeError as error:
            raise PointFailure("build_failed", str(error), error.log) from error
        except Exception as error:
            raise _failure(error) from error
    metadata, cubin = kernel.metadata, kernel.asm["cubin"]
    passed, given = {name: kind for name, kind in signature.items() if kind != "constexpr"}, values_of(job)
    launch = {
        "types": passed,
        "defaults": {name: values[name] for name in passed if values[name] != given.get(name)},
        "threads": 32 * metadata.num_warps,
        "blocks": metadata.num_ctas,
        "shared": metadata.shared,
        "work_space": [metadata.global_scratch_size, metadata.profile_scratch_size],
    }
    resources = {metadata.name: _resources(triton, cubin)}
    read = {path: state for path, state in python_reads.read_so_far().items() if not python_reads.is_installed(path)}
    return Binary(cubin, kernel.asm["ptx"], "", {name: metadata.name}, resources, launch, read)


def _unwrapped(triton: Any, function: Any, values: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """`tune` takes the place of `@triton.autotune`, and `@triton.heuristics` is applied."""
    while not isinstance(function, triton.JITFunction):
        if not isinstance(function, triton.KernelInterface):
            raise PointFailure("build_failed", f"{function.__name__} lacks the decorator @triton.jit")
        for name, heuristic in getattr(function, "values", {}).items():
            values[name] = heuristic(values)
        function = function.fn
    return function, values


def _specialise(triton: Any, function: Any, values: dict[str, Any], job: Job) -> tuple[Any, Any, Any]:
    """As Triton's own launcher does, so that the code is the same."""
    signature, constexprs, hints = {}, {}, {}
    for place, parameter in enumerate(function.params):
        if (name := parameter.name) not in values and not parameter.has_default:
            known = [*job.names, *job.variant.arrays]
            raise PointFailure(
                "build_failed", f"give the parameter {name!r} a value under 'args'{suggest(name, known)}"
            )
        value = values.setdefault(name, parameter.default)
        kind, is_specialised = kind_of(value), not parameter.do_not_specialize
        if isinstance(value, Pointer):
            if not (element := next((key for key in TYPES if TYPES[key] == value.dtype), None)):
                raise PointFailure("build_failed", f"the array for {name!r} needs a 'dtype' that Triton has")
            signature[name], is_aligned = f"*{'k' * parameter.is_const}{element}", True
        elif parameter.is_constexpr or not kind or (kind.is_one and is_specialised and not parameter.annotation_type):
            is_of_language = isinstance(value, str) and value.startswith("tl.")
            constexprs[name] = getattr(triton.language, value[3:]) if is_of_language else value
            signature[name], is_aligned = "constexpr", False
        else:
            signature[name] = parameter.annotation_type or kind.type
            is_aligned = kind.is_aligned and signature[name][0] in "iu"
        if is_aligned and is_specialised and not parameter.do_not_specialize_on_alignment:
            hints[place,] = _ALIGNED
    return signature, constexprs, hints


def _resources(triton: Any, cubin: bytes) -> Resources:
    with NamedTemporaryFile(suffix=".cubin", buffering=0) as file:
        file.write(cubin)
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    return Resources(int(usage["REG"]), int(usage["STACK"]), 0)


def _failure(error: BaseException) -> PointFailure:
    """Triton's message quotes the source, and ends with the cause."""
    log = str(error)
    while error.__cause__:
        error = error.__cause__
    summary = getattr(error, "error_message", None) or str(error).strip().partition("\n")[0] or type(error).__name__
    return PointFailure("build_failed", summary, log)
