"""A result file, unpacked and decoded once for all the importers that look at it."""

import gzip
import io
import json
import re
import unicodedata
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ckrepo import CkError

MAX_BYTES = 512 * 2**20
MAX_EXPANSION = 300  # result files shrink 5 to 50 times
_ALWAYS_UNPACKED = 32 * 2**20
_GZIP = b"\x1f\x8b"
_OTHER_CONTAINERS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\xfd7zXZ", b"BZh9", b"\x28\xb5\x2f\xfd", b"PAR1")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_ABOVE_JSON = re.compile(r'(?:(?![ \t]*+[{\[])[^\n]*+\n){1,100}+(?=\{\s*+")')

Shape = TypeVar("Shape")


class Document:
    """`name` is the file's name without its directory. Lines of `text` end in a line feed."""

    def __init__(self, name: str, text: str, directory: Path | None = None) -> None:
        self.name = name
        self.directory = directory  # for files that go with it
        self.text = text
        self.warnings: list[str] = []
        self.counters: list[str] = []  # columns that only number repetitions, and are left out
        self.private: set[str] = set()  # host and user names that it holds; a reader adds them before its first point
        self.renames: dict[str, str] = {}  # --rename; a reader takes out those that it applies itself
        self.roles: dict[str, str] = {}  # what a reader took a column for, by a guess that the user should see

    def warn(self, message: str) -> None:
        """Tell the user of something that the import leaves out or had to assume."""
        if message not in self.warnings:
            self.warnings.append(message)

    def with_text(self, text: str) -> "Document":
        """The same file, to be read afresh from this text."""
        return Document(self.name, text, self.directory)

    @cached_property
    def looks_like_json(self) -> bool:
        return re.match(r'\s*+(\[\s*+)?\{\s*+["}]', self.text) is not None

    @cached_property
    def _parsed(self) -> tuple[Any, str]:
        with suppress(msgspec.DecodeError, RecursionError):  # quicker, but it takes no NaN and names no line
            return msgspec.json.decode(self.text), ""
        try:
            return json.loads(self.text), ""
        except json.JSONDecodeError as error:
            if error.msg != "Extra data" and self.text.count("{") > self.text.count("}"):
                return None, "it is cut short, as when a run is killed or still going; import the finished file"
            return None, f"it is not valid JSON: {error}"
        except (ValueError, RecursionError):
            return None, "its JSON is nested too deeply, or holds a number of thousands of digits"

    @property
    def json_error(self) -> str:
        """Why the text is not JSON; empty if it is."""
        return self._parsed[1]

    @property
    def json(self) -> Any:
        if self.json_error:
            raise CkError(self.json_error)
        return self._parsed[0]

    def has_keys(self, *keys: str) -> bool:
        """Whether this is JSON, whole or damaged, in which all of these keys occur, at any depth."""
        found = (f'"{key}"' in self.text and re.search(rf'"{re.escape(key)}"\s*:', self.text) for key in keys)
        return self.looks_like_json and all(found)

    def parse(self, shape: type[Shape]) -> Shape:
        """The JSON as a `msgspec.Struct` or another type that msgspec checks."""
        with suppress(msgspec.DecodeError, RecursionError):  # in one pass, which makes nothing that the shape lacks
            return msgspec.json.decode(self.text, type=shape, strict=False)
        return check_shape(self.json, shape)


def check_shape(value: Any, shape: type[Shape]) -> Shape:
    """Numbers written as text count as numbers."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise CkError(f"it does not follow the format: {error}") from error


def open_document(path: Path, encoding: str | None = None) -> Document:
    if path.is_dir():
        return _open_directory(path, encoding)
    content = _read_bytes(path)
    if content.startswith(_OTHER_CONTAINERS):
        raise CkError("it is a workbook or an archive; save it as CSV or unpack it (only gzip is read as it is)")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding or json.detect_encoding(content)).read()
    except LookupError as error:
        raise CkError(f"there is no text encoding {encoding!r}; try --encoding=cp1252") from error
    except ValueError as error:
        raise CkError(f"it is not {encoding or 'Unicode'} text; name its encoding, as in --encoding=cp1252") from error
    if not text or text.isspace():
        raise CkError("it is empty")
    text = unicodedata.normalize("NFC", _COLOUR_CODE.sub("", text.removeprefix("\ufeff")))
    return Document(path.name, _without_wrapping(text), path.parent)


def _open_directory(path: Path, encoding: str | None) -> Document:
    """asv's results, as one JSON object of its files by their names."""
    folders = (path / ".asv" / "results", path / "results", path)
    root = next((one for one in folders if any(one.glob("*/machine.json")) or (one / "machine.json").is_file()), path)
    files = sorted(file for pattern in ("*.json", "*/*.json") for file in root.glob(pattern) if file.is_file())
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise CkError(
            f"its files take more than {MAX_BYTES >> 20} MiB, the limit; import each machine's directory alone"
        )
    named = {str(file.relative_to(root)): file for file in files if file.name not in ("machine.json", "asv.conf.json")}
    parts = []
    for name, file in named.items():
        try:
            parts.append(f"{json.dumps(name)}:{json.dumps(open_document(file, encoding).json)}")
        except CkError as error:
            raise CkError(f"{name}: {error}") from error
    if not (document := Document(path.name, f"{{{','.join(parts)}}}", root)).has_keys("commit_hash"):
        raise CkError("it is a directory, and holds no results of asv; name one file")
    return document


def _without_wrapping(text: str) -> str:
    """Drop a Markdown fence around the text, and the title or the tool's banner that `2>&1` puts above JSON."""
    if text.startswith("```"):
        text = "\n" + text.partition("\n")[2].rstrip().removesuffix("```")
    above = _ABOVE_JSON.match(text)
    if above and text[-100:].rstrip().endswith("}"):
        return "\n" * above[0].count("\n") + text[above.end() :]  # errors still give the file's line numbers
    return text


def _read_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:  # a pipe has no size to check, so it is read up to the limit
        if path.stat().st_size > MAX_BYTES or len(content := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise CkError(f"it is larger than {MAX_BYTES >> 20} MiB, the limit; split it")
    return _gunzip(content) if content.startswith(_GZIP) else content


def _gunzip(packed: bytes) -> bytes:
    source = io.BytesIO(packed)
    try:
        with gzip.open(source) as stream:
            while stream.read(2**20):  # measure it first, without holding it
                limit = min(MAX_BYTES, max(_ALWAYS_UNPACKED, MAX_EXPANSION * source.tell()))
                if stream.tell() > limit:
                    raise CkError(
                        f"it unpacks to more than {MAX_BYTES >> 20} MiB or {MAX_EXPANSION} times its size, the limits"
                    )
            stream.seek(0)
            return stream.read()
    except (OSError, EOFError, zlib.error) as error:
        raise CkError(f"its gzip data is damaged or cut short: {error}") from error
