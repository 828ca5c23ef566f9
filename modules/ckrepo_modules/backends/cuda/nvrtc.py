"""Builds CUDA C++ with NVRTC, which needs no GPU, and keeps the binaries."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from cuda.bindings import nvrtc
from cuda.pathfinder import find_nvidia_header_directory

from ckrepo import CkError
from ckrepo_modules.backends.cuda.binary import Binary, Resources, cached_binary
from ckrepo_modules.backends.cuda.toolchain import INSTALL
from ckrepo_modules.program.runner import PointFailure

_ENTRY = re.compile(r"Compiling entry function '(.+?)'(.*?Used (\d+) registers[^\n]*)", re.DOTALL)


def version() -> str:
    return "NVRTC {}.{}".format(*_call(nvrtc.nvrtcVersion()))


def _call(answer: tuple[Any, ...]) -> Any:
    if answer[0]:
        raise PointFailure("build_failed", f"NVRTC failed: {answer[0].name}")
    return answer[1] if len(answer) == 2 else answer[1:]


@cache
def _toolkit_headers() -> list[str]:
    """Where cuda_fp16.h, cooperative groups and libcu++ are, if they are installed."""
    return [f"-I{folder}" for name in ("cudart", "cccl") if (folder := find_nvidia_header_directory(name))]


def build_cached(
    build_id: str,
    text: str,
    options: Sequence[str],
    names: Sequence[str] = (),
    headers: Callable[[], AbstractContextManager[list[str]]] = lambda: nullcontext([]),
) -> Binary:
    """`names` are the kernels and variables to look up. Inside `headers`, the options that it gives lead to them."""

    def build() -> Binary:
        with headers() as folders:
            return _build(text, [*options, *folders], names)

    return cached_binary(build_id, build)


def _build(text: str, options: list[str], names: Sequence[str]) -> Binary:
    try:
        program = _call(nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], []))
    except RuntimeError as error:  # the bindings are there, but not the library
        raise CkError(f"NVRTC is missing; {INSTALL}") from error

    def output(kind: str) -> bytes:
        content = bytearray(_call(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)))
        _call(getattr(nvrtc, f"nvrtcGet{kind}")(program, content))
        return bytes(content)

    try:
        for name in names:
            _call(nvrtc.nvrtcAddNameExpression(program, name.encode()))
        words = [word.encode() for word in (*options, *_toolkit_headers(), "--ptxas-options=-v")]
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(words), words)
        log = output("ProgramLog").rstrip(b"\0").decode(errors="replace").strip()
        if failed:
            raise _failure(log)
        symbols = {name: _call(nvrtc.nvrtcGetLoweredName(program, name.encode())).decode() for name in names}
        resources = {entry: _resources(lines, int(registers)) for entry, lines, registers in _ENTRY.findall(log)}
        messages = "\n".join(
            line for line in log.splitlines() if not re.match(r"ptxas (info|\s+\.)|\s+\d+ bytes stack", line)
        )
        return Binary(output("CUBIN"), output("PTX").rstrip(b"\0").decode(), messages.strip(), symbols, resources)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _resources(lines: str, registers: int) -> Resources:
    def amount(kind: str) -> int:
        return int(found[1]) if (found := re.search(rf"(\d+) bytes {kind}", lines)) else 0

    return Resources(registers, amount("spill stores"), amount("smem"))


def _failure(log: str) -> PointFailure:
    if excess := re.search("uses too much shared data.*", log):
        return PointFailure("skipped", f"its static shared memory is beyond the limit: {excess[0]}", log)
    first = next((line.strip() for line in log.splitlines() if re.search(r"\b(error|fatal)\b", line)), log[:200])
    log = log.replace(' in the compilation of "kernel.cu"', "")  # the user has no such file
    return PointFailure(
        "build_failed", re.sub(r"^__nv_name_map\(\d+\): error", "a name under 'launch' is wrong", first), log
    )
