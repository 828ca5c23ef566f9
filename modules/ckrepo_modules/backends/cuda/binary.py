"""Built CUDA code, and its cache."""

import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from ckrepo import timer
from ckrepo.files import staged_directory
from ckrepo_modules.common.dependencies import report, still_hold
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.program.runner import build_path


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
    binary = _latest.get(build_id) or _load(build_id)
    if not (binary and still_hold(binary.read)):
        with timer("build"):
            binary = build()
        _store(build_id, msgspec.msgpack.encode(binary))
    _latest.clear()
    _latest[build_id] = binary
    report(binary.read)
    return binary


def _load(build_id: str) -> Binary | None:
    directory = build_path(build_id)
    with suppress(OSError, msgspec.DecodeError), timer("load binary"):
        content = (directory / "binary").read_bytes()
        if _checksum(content) == (directory / "checksum").read_text():  # the driver may crash on a damaged one
            return msgspec.msgpack.decode(content, type=Binary)
    return None


def _store(build_id: str, content: bytes) -> None:
    shutil.rmtree(directory := build_path(build_id), ignore_errors=True)
    with suppress(OSError), staged_directory(directory) as stage:  # a full disk costs only speed
        (stage / "binary").write_bytes(content)
        (stage / "checksum").write_text(_checksum(content))


def _checksum(content: bytes) -> str:
    return digest_of(len(content), zlib.crc32(content))
