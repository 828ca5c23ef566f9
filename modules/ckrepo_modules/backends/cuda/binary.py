"""Built CUDA code, and its cache."""

from collections.abc import Callable
from typing import Any

import msgspec

from ckrepo import timer
from ckrepo_modules.backends.binary_cache import load_binary, store_binary
from ckrepo_modules.common.dependencies import report, still_hold


class Resources(msgspec.Struct):
    registers: int  # of a thread
    spill_bytes: int
    shared_bytes: int  # static


class Binary(msgspec.Struct):
    cubin: bytes
    ptx: str
    log: str
    symbols: dict[str, str]  # a name in the source -> the mangled one
    resources: dict[str, Resources]  # by mangled name
    launch: dict[str, Any] = {}  # what the compiler has decided of how to launch it
    read: dict[str, str] = {}  # dependencies that its id does not cover


_latest: dict[str, Binary] = {}  # a job is built, and then started


def cached_binary(build_id: str, build: Callable[[], Binary]) -> Binary:
    with timer("load binary"):
        binary = _latest.get(build_id) or load_binary(build_id, Binary)
    if not (binary and still_hold(binary.read)):
        with timer("build"):
            binary = build()
        store_binary(build_id, binary)
    _latest.clear()
    _latest[build_id] = binary
    report(binary.read)
    return binary
