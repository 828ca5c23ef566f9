"""Reads a zip archive from a stranger. Every member is checked before any is written."""

import io
import re
import shutil
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from ckrepo import CkError, timer
from ckrepo.files import RUNNING_PREFIX, TEMPORARY_PREFIX, hide_from_git, scratch_directory, writing_to
from ckrepo.terminal import say

MAX_MEMBERS = 200_000
MAX_DEPTH = 64
MAX_EXPANSION = 200
_ALWAYS_UNPACKED = 32 * 2**20
_MAX_LISTING_BYTES = 64 * 2**20
_LISTED_MEMBER = b"PK\x01\x02"
_ENCRYPTED = 1
# git runs the hooks and commands that .git names, and Python takes cached byte code over the source beside it.
_NEVER_SHARED = {".git", "git~1", "__pycache__", "__macosx", ".ds_store"}

Parts = tuple[str, ...]


def is_shared(name: str) -> bool:
    return name.casefold().rstrip(". ") not in _NEVER_SHARED and not name.startswith((TEMPORARY_PREFIX, RUNNING_PREFIX))


def expands_absurdly(unpacked_bytes: int, packed_bytes: int) -> bool:
    return unpacked_bytes > max(_ALWAYS_UNPACKED, MAX_EXPANSION * packed_bytes)


class _ArchiveFile(io.FileIO):
    """zipfile reads the list of members in one piece, then takes seconds over a long one. This refuses it sooner."""

    is_listed = False

    def read(self, size: int | None = -1, /) -> bytes:
        if self.is_listed:
            return super().read(size)
        if (size or 0) > _MAX_LISTING_BYTES:
            raise CkError(f"its list of members is longer than {_MAX_LISTING_BYTES >> 20} MiB")
        _check_count((content := super().read(size)).count(_LISTED_MEMBER))
        return content


@contextmanager
def unpacked(file: Path, inside: Path) -> Iterator[Path]:
    """Yield a hidden directory in `inside` that holds the archive's files. What stays in it is then deleted."""
    with _ArchiveFile(file) as stream:
        try:
            archive, stream.is_listed = ZipFile(stream), True
            members = check_members(archive.infolist(), file.stat().st_size)
        except (BadZipFile, NotImplementedError, ValueError) as error:
            raise CkError(f"{file} is not a zip archive, or is truncated; download it again") from error
        except CkError as error:
            raise CkError(f"{file} is refused, and nothing was unpacked: {error}") from error
        inside.mkdir(parents=True, exist_ok=True)
        if (size := sum(member.file_size for member in members.values())) > shutil.disk_usage(inside).free:
            raise CkError(f"{file} unpacks to {size:,} bytes, and {inside} has less free; make room")
        with writing_to(inside), scratch_directory(inside) as scratch:
            hide_from_git(scratch)
            root = scratch / "archive"
            root.mkdir()
            try:
                with timer("unpack"):
                    _extract(archive, members, root)
            except (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
                raise CkError(f"{file} is damaged, and nothing was unpacked: {error}") from error
            yield root


def check_members(members: list[ZipInfo], packed_bytes: int) -> dict[Parts, ZipInfo]:
    """The files to write, by path. zipfile reads no more than a member's stated size, so the sizes can be trusted."""
    _check_count(len(members))
    if expands_absurdly(size := sum(member.file_size for member in members), packed_bytes):
        raise CkError(f"it expands to {size >> 20:,} MiB, more than {MAX_EXPANSION} times its size")
    files: dict[Parts, ZipInfo] = {}
    has_git = False
    for member in members:
        parts = _safe_parts(member)
        has_git |= ".git" in parts
        if parts and all(map(is_shared, parts)) and not member.filename.endswith(("/", "\\")):
            twin = files.setdefault(parts, member)
            if (twin.CRC, twin.file_size) != (member.CRC, member.file_size):
                raise CkError(f"it holds two different files called {member.filename[:200]!r}")
    _check_clashes(files)
    if has_git:
        say("the archive's .git directory is left out; to follow a git repository, use `add repo:NAME --url=`")
    return files


def _check_count(members: int) -> None:
    if members > MAX_MEMBERS:
        raise CkError(f"it has {members:,} members, and the limit is {MAX_MEMBERS:,}")


def _safe_parts(member: ZipInfo) -> Parts:
    name = member.orig_filename.replace("\\", "/")  # some Windows tools write the separator so
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    problems = {
        "is an absolute path": re.match("/|[A-Za-z]:", name),
        "has .. in its path": ".." in parts,
        "has a control character in its name": re.search(r"[\x00-\x1f]", name),
        "has too long a path": len(parts) > MAX_DEPTH or len(name) > 1000,
        "is a link or a device": stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR),
        "is encrypted": member.flag_bits & _ENCRYPTED,
        # zipfile puts no bound on the memory that bzip2 and LZMA take.
        "is compressed by another method than deflate": member.compress_type not in (ZIP_STORED, ZIP_DEFLATED),
    }
    for problem, found in problems.items():
        if found:
            raise CkError(f"{name[:200]!r} {problem}")
    return parts


def _check_clashes(files: dict[Parts, ZipInfo]) -> None:
    directories = {parts[:-1] for parts in files}
    for directory in directories:
        for depth in range(1, len(directory) + 1):
            if directory[:depth] in files:
                raise CkError(f"{'/'.join(directory[:depth])[:200]!r} is both a file and a directory")


def _extract(archive: ZipFile, members: dict[Parts, ZipInfo], root: Path) -> None:
    for directory in {parts[:-1] for parts in members}:
        root.joinpath(*directory).mkdir(parents=True, exist_ok=True)
    for parts, member in members.items():
        path = root.joinpath(*parts)
        with archive.open(member) as source, path.open("xb") as target:
            shutil.copyfileobj(source, target, 2**20)
        if member.external_attr >> 16 & stat.S_IXUSR:
            mode = path.stat().st_mode
            path.chmod(mode | (mode & 0o444) >> 2)
