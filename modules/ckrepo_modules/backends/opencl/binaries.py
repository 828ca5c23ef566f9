"""Builds OpenCL programs, and keeps their binaries."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple

import msgspec
import pyopencl as cl

from ckrepo import timer
from ckrepo_modules.backends.binary_cache import load_binary, store_binary
from ckrepo_modules.backends.opencl.devices import first_line
from ckrepo_modules.backends.opencl.parameters import OPTION, Parameter, read_parameters
from ckrepo_modules.program.runner import REFUSED, PointFailure

_TOO_MUCH_LOCAL_MEMORY = re.compile(r"uses too much shared data.*|local memory .*exceeds limit.*")
_PYOPENCL_FOOTER = re.compile(r"^\((options:|source saved as) .*", re.MULTILINE)

_LINE = re.compile(r'#line (\d+) "(.*)"')
_WHOLE_TEXT_PLACE = re.compile(r"<kernel>:(\d+)")


class Built(NamedTuple):
    program: Any
    log: str
    parameters: dict[str, list[Parameter]]


class _Kept(msgspec.Struct):
    binary: bytes
    log: str
    parameters: dict[str, list[Parameter]]


def build_cached(
    queue: Any,
    build_id: str,
    text: str,
    options: list[str],
    rewrite: Callable[[bytes], bytes] | None = None,
    binary_of: Callable[[Any], bytes] | None = None,
    headers: Callable[[], AbstractContextManager[list[str]]] = lambda: nullcontext([]),
) -> Built:
    """The program is always loaded from its binary, so a first run measures what later ones do.

    Inside `headers`, the options that it gives lead the compiler to them.
    """
    with suppress(PointFailure), timer("load binary"):  # one that the driver refuses is built again
        if kept := load_binary(build_id, _Kept):
            return Built(_load(queue, kept.binary, options), kept.log, kept.parameters)
    with timer("build"):
        with headers() as folders:
            compiled = _build(cl.Program(queue.context, text), [*folders, *options, OPTION], text)
        parameters = read_parameters(compiled)
        binary = binary_of(compiled) if binary_of else compiled.binaries[compiled.devices.index(queue.device)]
        binary = rewrite(binary) if rewrite else binary
        program = (_load_rewritten if rewrite else _load)(queue, binary, options)
        log = (program if rewrite else compiled).get_build_info(queue.device, cl.program_build_info.LOG).strip()
        log = _in_users_lines(log, text)
        store_binary(build_id, _Kept(binary, log, parameters))
    return Built(program, log, parameters)


def _load_rewritten(queue: Any, binary: bytes, options: list[str]) -> Any:
    try:
        return _load(queue, binary, options)
    except PointFailure as failure:
        if failure.status == "skipped":
            raise
        raise PointFailure("build_failed", f"{REFUSED}{failure}", failure.log) from failure


def _build(program: Any, options: list[str], text: str = "") -> Any:
    try:
        return program.build(options, cache_dir=False)
    except cl.Error as error:
        # pyopencl puts the compiler's log after a line that names the device.
        log = _PYOPENCL_FOOTER.sub("", re.split(r"Build on <.*>:", str(error))[-1]).strip()
        log = _in_users_lines(log, text)
        if excess := _TOO_MUCH_LOCAL_MEMORY.search(log):
            raise PointFailure("skipped", f"its local memory is beyond the device's limit: {excess[0]}", log) from error
        errors = [line.strip() for line in log.splitlines() if re.search(r"\berror\b", line, re.IGNORECASE)]
        raise PointFailure("build_failed", errors[0] if errors else first_line(error), log) from error


def _load(queue: Any, binary: bytes, options: list[str]) -> Any:
    try:
        return _build(cl.Program(queue.context, [queue.device], [binary]), options)
    except cl.Error as error:
        raise PointFailure("build_failed", first_line(error)) from error


def _in_users_lines(log: str, text: str) -> str:
    """NVIDIA's compiler ignores `#line` in its messages, and counts the lines of the whole `text`."""
    lines = text.split("\n") if _WHOLE_TEXT_PLACE.search(log) else []

    def locate(place: re.Match[str]) -> str:
        for distance, line in enumerate(reversed(lines[: int(place[1]) - 1])):
            if directive := _LINE.fullmatch(line):
                return f"{directive[2]}:{int(directive[1]) + distance}"
        return place[0]

    return _WHOLE_TEXT_PLACE.sub(locate, log)
