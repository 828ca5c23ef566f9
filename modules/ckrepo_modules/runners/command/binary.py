"""What can be told of a program or library that was built."""

import struct
from contextlib import suppress
from pathlib import Path

from ckrepo_modules.common.digests import file_digest

_ELF_64 = b"\x7fELF\x02\x01"  # and little-endian
_LOADED = 1


def binary_size(path: Path) -> dict[str, float]:
    """`binary_kb`: its code and data. The file's own size moves by whole pages, and counts symbols too."""
    with suppress(OSError, struct.error), path.open("rb") as file:
        if (header := file.read(64)).startswith(_ELF_64):
            (start,), (size, count) = struct.unpack_from("<Q", header, 32), struct.unpack_from("<HH", header, 54)
            file.seek(start)
            segments = [struct.unpack_from("<I28xQ", file.read(size)) for _ in range(count)]
            return {"binary_kb": sum(length for kind, length in segments if kind == _LOADED) / 1e3}
    return {}


def binary_digest(root: Path) -> dict[str, str]:
    """For a build's report: `binary` is the same for builds that made the same programs and libraries."""
    binaries = [path for path in sorted(root.rglob("*")) if binary_size(path).get("binary_kb")]
    return {"binary": " ".join(map(file_digest, binaries))} if binaries else {}
