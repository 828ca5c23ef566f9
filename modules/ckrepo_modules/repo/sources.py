"""Programs' sources, kept by content: in the user's own store, and on request in an experiment.

A store is a directory of files that are named by their SHA-256, and of listings that give those files their names.
"""

import json
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path, PurePath
from typing import NamedTuple, Protocol, runtime_checkable

import msgspec

from ckrepo import CkError, Entry, home
from ckrepo.entries import directory_to_write
from ckrepo.files import write_atomically
from ckrepo.terminal import first_few
from ckrepo_modules.common.digests import PICKLED, digest_of

SOURCES = "sources"  # a store's directory
MAX_BYTES = 32 * 2**20  # of one revision
_DAMAGE = (OSError, ValueError, msgspec.DecodeError)  # what reading a store can raise


class KeptFile(NamedTuple):
    digest: str
    executable: bool
    declared: bool


Listing = dict[str, KeptFile]  # by the name in the program


class NotKeptError(CkError):
    """No store has these sources whole."""


class Sources(NamedTuple):
    """One revision's files, read and checked."""

    id: str
    listing: Listing
    contents: dict[str, bytes]  # by name


@runtime_checkable
class KeepsSources(Protocol):
    """A kind of entry that may have a store, as an experiment does. In any other, `sources` is a plain directory."""

    def source_ids(self, entry: Entry) -> set[str]:
        """Those of the sources that the entry refers to."""


def own_store() -> Path:
    return home.data_dir() / SOURCES


def store_of(entry: Entry) -> Path:
    return entry.path / SOURCES


def keep_sources(files: Mapping[str, Path], digests: Mapping[str, str], undeclared: Container[str]) -> str:
    """Put a program's files into the user's store, and return their id. Those that it has already are not read."""
    statuses = {name: path.stat() for name, path in files.items() if not PurePath(name).is_absolute()}
    if (size := sum(status.st_size for status in statuses.values())) > MAX_BYTES:
        raise NotKeptError(f"they take {size / 2**20:,.1f} MiB, and the limit is {MAX_BYTES >> 20} MiB")
    store, listing = own_store(), {}
    for name, status in statuses.items():
        digest = sha256(files[name].read_bytes()).hexdigest() if name.endswith(PICKLED) else digests[name]
        if not _holds(store / digest, status.st_size):
            if sha256(content := files[name].read_bytes()).hexdigest() != digest:
                raise NotKeptError(f"{name} was edited during the run")
            write_atomically(store / digest, content, durable=False)
        listing[name] = KeptFile(digest, bool(status.st_mode & 0o100), name not in undeclared)
    return _write_listing(store, listing)


def _holds(path: Path, size: int) -> bool:
    with suppress(FileNotFoundError):  # a power cut can leave a file empty
        return path.stat().st_size == size
    return False


def _write_listing(store: Path, listing: Listing) -> str:
    id_, text = digest_of(listing), json.dumps(listing, sort_keys=True).encode()
    if not _holds(path := store / f"{id_}.json", len(text)):
        write_atomically(path, text, durable=False)
    return id_


def _stores(entries: Iterable[Entry]) -> list[Path]:
    return [own_store(), *map(store_of, entries)]


def is_kept(id_: str, entries: Iterable[Entry]) -> bool:
    return _is_hex(id_) and any((store / f"{id_}.json").is_file() for store in _stores(entries))


def _is_hex(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{32,64}", text))


def read_sources(id_: str, entries: Iterable[Entry]) -> Sources:
    """From the first store that has them whole: the user's, or one of these experiments'."""
    problem = "they are neither on this machine nor in the experiment; whoever measured it can `zip --with-sources`"
    for store in _stores(entries):
        if _is_hex(id_) and (store / f"{id_}.json").exists():
            try:
                return _read(store, id_)
            except _DAMAGE as error:
                problem = f"their copy in {store} is damaged: {error}"
    raise NotKeptError(problem)


def damaged_sources(entry: Entry) -> Iterator[str]:
    """What is wrong with each revision in an experiment's store."""
    for listing in sorted(store_of(entry).glob("*.json")):
        try:
            _read(listing.parent, listing.stem)
        except _DAMAGE as error:
            yield f"the sources that {listing} lists are damaged: {error}"


def _read(store: Path, id_: str) -> Sources:
    """The store may be a stranger's."""
    from ckrepo_modules.repo.archive import is_shared  # it would slow the start of every run

    listing = msgspec.convert(json.loads(_content(store / f"{id_}.json", MAX_BYTES)), Listing)
    if digest_of(listing) != id_:
        raise ValueError(f"{id_}.json was changed")
    contents, room = {}, MAX_BYTES
    for name, file in listing.items():
        is_plain = name == os.path.normpath(name) and not name.startswith("/") and not name.endswith("..")
        if not (is_plain and all(map(is_shared, name.split("/"))) and _is_hex(file.digest)):
            raise ValueError(f"{name[:200]!r} cannot be a file of a program")
        contents[name] = content = _content(store / file.digest, room)
        room -= len(content)
        if sha256(content).hexdigest() != file.digest:
            raise ValueError(f"{name} was changed")
    return Sources(id_, listing, contents)


def _content(path: Path, room: int) -> bytes:
    if not path.is_file() or path.stat().st_size > room:
        raise ValueError(f"{path.name} is missing, or past the limit of {MAX_BYTES >> 20} MiB")
    return path.read_bytes()


def add_sources(sources: Sources, entry: Entry) -> None:
    """Put them into an experiment's store."""
    if undeclared := sorted(name for name, file in sources.listing.items() if not file.declared):
        raise NotKeptError(
            f"they hold {', '.join(first_few(undeclared, 5))}, which the program reaches only by a link or by a macro's"
            " #include; list under 'files' what may be shared, move the rest away, and record with --with-sources"
        )
    store = directory_to_write(entry, SOURCES)
    files = {file.digest: sources.contents[name] for name, file in sources.listing.items()}
    for name, content in (files | {".gitattributes": b"* -text\n"}).items():  # git must not change their line ends
        if not _holds(store / name, len(content)):
            write_atomically(store / name, content, durable=False)
    _write_listing(store, sources.listing)
