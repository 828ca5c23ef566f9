"""Keeps built binaries. Drivers trust one, and a damaged one may crash them or compute something else."""

import shutil
import zlib
from contextlib import suppress
from typing import TypeVar

import msgspec

from ckrepo.files import staged_directory
from ckrepo_modules.program.runner import build_path

T = TypeVar("T")


def load_binary(build_id: str, kind: type[T]) -> T | None:
    """None unless it is there, undamaged, and was stored under this id."""
    directory = build_path(build_id)
    with suppress(OSError, msgspec.DecodeError):
        content = (directory / "binary").read_bytes()
        if (directory / "checksum").read_bytes() == _checksum(build_id, content):
            return msgspec.msgpack.decode(content, type=kind)
    return None


def store_binary(build_id: str, binary: msgspec.Struct) -> None:
    shutil.rmtree(directory := build_path(build_id), ignore_errors=True)  # what is there was of no use
    with suppress(OSError), staged_directory(directory) as stage:  # a full disk costs only speed
        (stage / "binary").write_bytes(content := msgspec.msgpack.encode(binary))
        (stage / "checksum").write_bytes(_checksum(build_id, content))


def _checksum(build_id: str, content: bytes) -> bytes:
    return f"{build_id} {len(content)} {zlib.crc32(content)}".encode()
