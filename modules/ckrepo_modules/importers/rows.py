"""A file's rows as points to store, whatever its format: checked, with their ids and provenance."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from hashlib import sha256
from typing import Any

import msgspec

from ckrepo import CkError
from ckrepo.names import derived_uid
from ckrepo.release import VERSION
from ckrepo_modules.common.point import NO_PROVENANCE, Point, Provenance, describe_point
from ckrepo_modules.common.privacy import without_home
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.labels import read_labelled

FLAGS = "import_flags"  # in the provenance's details
_CONTENT = ("program", "variant", "dataset", "params", "status", "metrics", "samples", "timestamp")
_encode = msgspec.json.Encoder(order="sorted").encode


def row_key(point: Point) -> bytes:
    """Equal for equal rows, whether they are in a file or stored."""
    provenance = point["provenance"]
    try:
        content = _encode([*map(point.get, _CONTENT), provenance.get("device"), provenance.get("tunables")])
    except (TypeError, ValueError, OverflowError) as error:
        raise CkError(f"it holds a value that cannot be stored: {error}") from error
    return sha256(content).digest()


def day_of(provenance: Provenance) -> str:
    """Rows of different days are different runs."""
    return str(provenance.get("details", {}).get("day", ""))


class Rows:
    """A file under one set of flags. Its points are made one by one, so that a large file's are never all held."""

    def __init__(self, document: Document, format_: str, importer: Importer, options: ImportOptions) -> None:
        self.document, self.format, self.importer, self.options = document, format_, importer, options
        self.flags = {
            flag: without_home(value) if isinstance(value, str) else list(map(without_home, value))
            for flag, value in asdict(options).items()
            if value is not None
        }
        self.keys: dict[str, bytes] = {}  # by id; this and the rest are known once the points are read
        self.times: set[float | None] = set()
        self.dates: set[str | None] = set()
        self.statuses: dict[str, int] = defaultdict(int)
        self.parameters: dict[str, bool] = {}  # whether each is a tunable

    def again(self, options: ImportOptions) -> "Rows":
        return Rows(self.document.with_text(self.document.text), self.format, self.importer, options)

    def points(self, runs: Mapping[str, str] | None = None) -> Iterator[Point]:
        """`runs` gives, for a day, the id of the run that its rows continue."""
        # The file's name is left out: those of benchmark logs often hold a host name.
        file_id = derived_uid(self.document.text.encode(errors="replace").decode(), repr(self.flags))
        shared: dict[Any, tuple[Provenance, Provenance]] = {}  # with the original, so no id is reused
        places: dict[bytes, int] = {}
        for given in read_labelled(self.importer, self.document, self.options):
            _check_times(given)
            original = given.get("provenance", NO_PROVENANCE)
            if (shape := (id(original), *given["params"])) not in shared:
                provenance = self._provenance(original, list(given["params"]))
                day = day_of(provenance)
                provenance.setdefault("run_id", (runs or {}).get(day) or derived_uid(file_id, day))
                shared[shape] = original, provenance
            point = given.copy()
            point["provenance"], point["verified"] = shared[shape][1], False  # ck-lite checked no output
            key = row_key(point)
            row = key + original.get("run_id", file_id).encode()  # two exports of one run give a row the same id
            places[row] = place = places.get(row, 0) + 1
            point["point"] = sha256(b"%s%d" % (row, place)).hexdigest()[:16]
            self.keys[point["point"]] = key
            self.times.add(point["metrics"].get("time_ms"))
            self.dates.add(point.get("timestamp"))
            self.statuses[point["status"]] += 1
            yield point
        if not self.keys:
            raise CkError("it holds no results")
        for name in fields.unless_none(self.options.tunables):
            fields.find_name(name, self.parameters, "--tunables")

    def _provenance(self, original: Provenance, names: list[str]) -> Provenance:
        details = {**original.get("details", {}), "format": self.format, FLAGS: self.flags}
        provenance = original | {"origin": "imported", "action": "import", "version": VERSION, "details": details}
        if self.options.tunables is not None:
            known = [*names, *original.get("tunables", ())]
            wanted = (fields.match_name(name, known) for name in fields.unless_none(self.options.tunables))
            provenance |= fields.tuning_provenance(list(filter(None, wanted)))
        tunables = provenance.get("tunables", [])
        self.parameters |= {name: name in tunables for name in (*names, *tunables)}
        return provenance


def _check_times(point: Point) -> None:
    for time in (point["metrics"].get("time_ms", 0.0), *point["samples"].get("time_ms", ())):
        if not 0.0 <= time < math.inf:
            described = describe_point(point)[:200]
            raise CkError(f"{described!r} has a time of {time} ms; correct it or mark it as failed")
