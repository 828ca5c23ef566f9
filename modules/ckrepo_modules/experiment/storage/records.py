"""One line of a segment: a header, a provenance, a point, a mark or a choice. docs/storage-format.md describes them."""

import json
from hashlib import sha256
from typing import Any, Literal, NotRequired, Required, TypedDict

import msgspec

from ckrepo import CkError
from ckrepo.documents import plain_value, stored_json
from ckrepo.names import is_uid
from ckrepo_modules.common.point import Point, Provenance

MAX_LINE_BYTES = 64 * 2**20


class StoredPoint(Point, total=False):
    ref: Required[str]  # names the provenance, which many points share


class ProvenanceRecord(TypedDict):
    ref: str
    provenance: Provenance


class Mark(TypedDict):
    """Deletes or restores points. Of a point's marks the latest turn counts, so no clocks need to agree."""

    mark: Literal["deleted", "restored"]
    turn: int  # odd for a deletion
    points: list[str]


class Option(TypedDict):
    """A configuration that a rule can give."""

    variant: str
    tunables: dict[str, Any]
    source_hash: str
    guard: str  # an expression of the sizes, true where it is valid


class Branch(TypedDict):
    when: str
    order: list[int]  # options, the best first; -1 is the default


class Neighbours(TypedDict):
    """Ranks options by their losses on the tuned shapes, where nearer shapes count for more."""

    axes: list[str]  # expressions of the sizes
    power: int
    places: list[list[float]]  # for each shape, its value on each axis
    losses: list[list[float]]  # for each shape, the loss of each kept option, and then of the default if it is picked
    # For each kept option, an expression that multiplies its score. Its `losses` are then relative times of one wave.
    waves: NotRequired[list[str]]


class Default(TypedDict):
    when: str  # where this option is the program's default
    option: int


class Rule(TypedDict):
    """Picks a configuration for any sizes. `experiment/rules.py` says how."""

    keep: int | None  # None: a shape that was tuned takes its own best
    # Each size's `default`; perhaps an expression that it is `like`, or its `only` value.
    params: dict[str, dict[str, Any]]
    when: str  # where it applies at all
    options: list[Option]
    kept: int  # the options after these are spares, for sizes at which none of these is valid
    defaults: NotRequired[list[Default]]  # if the rule can pick the program's default
    branches: list[Branch]
    neighbours: Neighbours | None
    shapes: int
    loss: dict[str, float]  # on other shapes: `mean`, its `error`, `worst` and the `default`'s; empty for one shape


class Reach(TypedDict):
    """At which other sizes a choice holds, for a reader that does not have the program."""

    params: dict[str, dict[str, Any]]  # as in a rule
    guard: str  # where the winner is valid
    default: Option  # its guard says where that is the default


class Choice(TypedDict):
    """What a search or a sweep decided for one case. One with a `rule` is for all problems, and names none."""

    record: Literal["choice"]
    order: str  # a time that is later than that of every choice its writer knew
    program: str
    device: list[str]  # its name, platform and compute units
    dataset: str
    problem: dict[str, Any]
    cold_cache: bool
    among: str  # the variant whose configurations competed, or "" for all variants
    objective: str
    maximize: bool
    variant: str
    tunables: dict[str, Any]
    source_hash: str
    point: str
    value: float | None  # None if nothing worked, which withdraws the choice before it
    verified: bool
    quick: bool
    measured: list[str]  # ids of its leading configurations, and of those among the others that had won before
    reach: NotRequired[Reach]  # absent if program.yaml does not list the winner's values
    rule: NotRequired[Rule]
    inferred: NotRequired[bool]  # from points of format 1, which had no choices; never stored


_encode = msgspec.json.Encoder(enc_hook=plain_value).encode
_decode_point = msgspec.json.Decoder(StoredPoint).decode
_decode_provenance = msgspec.json.Decoder(ProvenanceRecord).decode


def encode(record: Any) -> bytes:
    try:
        line = _encode(record)
    except (TypeError, ValueError, RecursionError):  # `stored_json` can do it, or says why not
        line = b"null"
    if b"null" in line:  # msgspec is several times quicker, but writes NaN and the infinities as null
        line = stored_json(record, separators=(",", ":")).encode()
    if len(line) > MAX_LINE_BYTES:
        raise CkError(f"a record takes {len(line):,} bytes, and the limit is {MAX_LINE_BYTES:,}; keep fewer samples")
    return line


def as_plain_data(value: Any) -> Any:
    """A copy as it would be read back: numpy's values are Python's, tuples are lists, and keys are text."""
    return json.loads(encode(value))


def decode(line: bytes) -> Any:
    """A StoredPoint, ProvenanceRecord, Mark, Choice or later release's `record`. Raises ValueError for all else."""
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"it is longer than {MAX_LINE_BYTES:,} bytes")
    try:
        try:
            if line.startswith(b'{"ref"'):
                return _decode_provenance(line)
            record: Any = _decode_point(line)
        except (msgspec.DecodeError, UnicodeError):  # a mark, damage, or a value that msgspec refuses, such as NaN
            record = json.loads(line)
            if isinstance(record, dict) and "record" in record:
                return msgspec.convert(record, Choice) if record["record"] == "choice" else {"record": record["record"]}
            if isinstance(record, dict) and "variant" not in record and "point" not in record:
                return msgspec.convert(record, Mark if "mark" in record else ProvenanceRecord)
            record = msgspec.convert(record, StoredPoint)
    except (msgspec.DecodeError, RecursionError, OverflowError) as error:
        raise ValueError(str(error)) from error
    if not is_uid(record.get("point", "")) or "timestamp" not in record:
        raise ValueError("a point needs a timestamp, and an id of 16 hex digits")
    return record


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]


class PointEncoder:
    """Turns points into lines, writing each provenance once. Nothing is written that could not be read back."""

    def __init__(self) -> None:
        self.programs: set[str] = set()
        self._written: set[str] = set()

    def provenance_lines(self, provenance: Provenance) -> tuple[str, list[bytes]]:
        """Its reference, and its line unless that was given before."""
        ref = digest(encode(provenance))
        if ref in self._written:
            return ref, []
        line = _checked(encode({"ref": ref, "provenance": provenance}))
        self._written.add(ref)
        return ref, [line]

    def point_line(self, point: Point, point_id: str, timestamp: str, ref: str) -> bytes:
        record: dict[str, Any] = {"point": point_id, "timestamp": timestamp, **point, "ref": ref}
        record.pop("provenance", None)
        record.pop("reused", None)
        line = _checked(encode(record))
        self.programs.add(point.get("program", ""))
        return line


def _checked(line: bytes) -> bytes:
    try:
        decode(line)
    except ValueError as error:
        raise CkError(f"cannot record this point: {error}") from error
    return line
