"""Opens a matrix file that may be compressed, or inside a tar archive, without unpacking it to disk."""

import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO

from ckrepo.errors import CkError, suggest

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
_TAR_MAGIC_AT = 257
_MAX_MEMBERS = 10_000


@contextmanager
def open_matrix_file(path: Path, member: str | None) -> Iterator[IO[bytes]]:
    """A seekable stream. The kind of file is told by its content."""
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("rb"))
        start = _peek(stream)
        for magic, module in _COMPRESSIONS.items():
            if start.startswith(magic):
                stream = stack.enter_context(import_module(module).open(stream))
        if _peek(stream).startswith((b"ustar\0", b"ustar  \0"), _TAR_MAGIC_AT):
            archive = stack.enter_context(tarfile.open(fileobj=stream, mode="r:"))
            inner = archive.extractfile(_choose_member(archive, path, member))
            assert inner is not None
            yield inner
            while stream.read(1 << 20):  # the compression's checksum is checked at its end
                pass
        elif member:
            raise CkError("--member is for tar archives, and this file is not one")
        else:
            yield stream


def _peek(stream: IO[bytes]) -> bytes:
    start = stream.read(tarfile.BLOCKSIZE)
    stream.seek(0)
    return start


def _choose_member(archive: tarfile.TarFile, path: Path, wanted: str | None) -> tarfile.TarInfo:
    """A collection's NAME.tar.gz holds NAME/NAME.mtx, maybe beside others such as NAME_b.mtx."""
    files: dict[PurePosixPath, tarfile.TarInfo] = {}
    for count, info in enumerate(archive):
        name = PurePosixPath(info.name)
        if count > _MAX_MEMBERS:
            raise CkError(f"it has more than {_MAX_MEMBERS:,} members; unpack the matrix and import that")
        if not info.isfile() or name.name.startswith("._"):  # macOS adds such twins
            continue
        named_for_archive = name.suffix.lower() == ".mtx" and name.stem in (name.parent.name, path.name.split(".")[0])
        if wanted in (str(name), name.name) if wanted else named_for_archive:
            return info
        files[name] = info
    matrices = [name for name in files if name.suffix.lower() == ".mtx"]
    if wanted:
        raise CkError(f"it has no member {wanted!r}{suggest(wanted, (name.name for name in files))}")
    if len(matrices) == 1:
        return files[matrices[0]]
    if matrices:
        raise CkError(f"it holds several matrices; give --member{suggest('', map(str, matrices))}")
    if any(name.suffix.lower() == ".rb" for name in files):
        raise CkError("it holds a Rutherford-Boeing matrix; download the collection's Matrix Market archive instead")
    raise CkError("it holds no .mtx file")
