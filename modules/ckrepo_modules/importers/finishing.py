"""What `import` does to the points of every format: checks, the user's labels, ids and provenance."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from hashlib import sha256
from itertools import chain, islice
from typing import Any

import msgspec

from ckrepo import CkError, timer
from ckrepo.names import derived_uid
from ckrepo.release import VERSION
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.point import Point, Provenance, describe_point
from ckrepo_modules.importers.contract import ImportOptions
from ckrepo_modules.importers.csv_columns import find_name
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.privacy import may_mention_home, without_home

FLAGS, COUNTERS = "import_flags", "counter_columns"  # in the provenance's details
_BATCH = 64  # points; so few stay in the processor's cache from step to step
_encode = msgspec.json.Encoder(order="sorted").encode
_NO_PROVENANCE: Provenance = {}


class Finisher:
    """Finishes a file's points as they are read, so that a large file's are never held all at once."""

    def __init__(self, document: Document, format_: str, options: ImportOptions) -> None:
        self.statuses: Counter[str] = Counter()
        self.times = array("d")
        self.document, self.format, self.options = document, format_, options
        self._scrub = may_mention_home(document.text)
        flags = {flag: value for flag, value in asdict(options).items() if value is not None}
        self._flags = without_home(flags) if self._scrub else flags
        self._overrides: Provenance = {"device": {"name": options.device}} if options.device else {}
        self._shapes: dict[tuple[str, ...], None] = {}
        self._labelled: dict[str, set[str]] = {"variant": set(), "program": set(), "device": set()}
        self._shared: dict[int, tuple[Provenance, Provenance, bytes]] = {}  # with the original, so no id is reused

    def finish(self, points: Iterable[Point]) -> Iterator[list[Point]]:
        batches = _batches(iter(points))
        head = self._look_ahead(batches)
        seen: dict[bytes, int] = {}
        run_id = ""
        for given in chain([head], batches):
            with timer("identify points"):
                batch = self._identify(given, seen)
                run_id = run_id or self._run_id(batch)
                for _, provenance, _ in islice(reversed(self._shared.values()), len(batch)):  # all that can be new
                    day = provenance["details"].get("day")  # rows of different days are no repetitions
                    provenance.setdefault("run_id", derived_uid(run_id, str(day)) if day else run_id)
            yield batch

    def classes(self) -> dict[str, list[str]]:
        """What the parameters were taken for."""
        tunables = dict.fromkeys(name for _, one, _ in self._shared.values() for name in one.get("tunables", ()))
        parameters = [name for name in dict.fromkeys(chain.from_iterable(self._shapes)) if name not in tunables]
        return {"parameters": parameters, "tunables": list(tunables), "counters": self.document.counters}

    def reads_unlike(self, other: Provenance) -> bool:
        """Whether `other` is of an import with other flags or counters."""
        details = other.get("details", {})
        alike = (details.get(FLAGS), details.get(COUNTERS, [])) == (self._flags, self.document.counters)
        return other.get("origin") == "imported" and not alike

    def _look_ahead(self, batches: Iterator[list[Point]]) -> list[Point]:
        """Read as far as the first good point, which names the run, and the parameters that --tunables names."""
        head: list[Point] = []
        names: dict[str, None] = {}
        any_good = False
        for batch in batches:
            head += batch
            names |= dict.fromkeys(chain.from_iterable(point["params"] for point in batch))
            any_good = any_good or any(point["status"] == "ok" for point in batch)
            with suppress(CkError):
                self._override_tunables(names)
                if any_good:
                    break
        if not head:
            raise CkError("it holds no results")
        self._override_tunables(names)
        return head

    def _override_tunables(self, names: Iterable[str]) -> None:
        if (wanted := self.options.tunables) is not None:
            found = [] if wanted == ["none"] else [find_name(name, names, "--tunables") for name in wanted]
            self._overrides["tunables"] = self._overrides["swept"] = found

    def _run_id(self, points: list[Point]) -> str:
        """It stays as the file grows."""
        first = next((point for point in points if point["status"] == "ok"), points[0])
        return derived_uid(self.document.name.removesuffix(".gz"), first["point"])

    def _identify(self, batch: list[Point], seen: dict[bytes, int]) -> list[Point]:
        self._check_labels(batch)
        _check_times(batch)
        self.times.extend([point["metrics"]["time_ms"] for point in batch if "time_ms" in point["metrics"]])
        labels: Any = {key: value for key in ("program", "variant") if (value := getattr(self.options, key))}
        labels["provenance"] = {}
        points: list[Point] = [given | labels for given in batch]
        points = without_home(points) if self._scrub else points
        counters = self.document.counters
        mask = int(digest_of(counters)[:16], 16) if counters else 0  # a row without its counters is another point
        for given, point, text in zip(batch, points, _encoded(points), strict=True):
            original = given.get("provenance", _NO_PROVENANCE)
            _, provenance, setting = self._shared.get(id(original)) or self._share(original)
            # A row's place is its number among equal rows, so rows that are sorted or added to keep their ids.
            content = sha256(setting + text).digest()
            seen[content] = place = seen.get(content, 0) + 1
            point["point"] = (content if place == 1 else sha256(b"%d%s" % (place, content)).digest())[:8].hex()
            point["verified"] = False  # ck-lite checked no output
            point["provenance"] = provenance
            if counters:
                point["point"] = f"{int(point['point'], 16) ^ mask:016x}"
                point["params"] = {name: value for name, value in point["params"].items() if name not in counters}
        self.statuses.update([point["status"] for point in points])
        self._shapes |= dict.fromkeys([tuple(point["params"]) for point in points])
        return points

    def _share(self, original: Provenance) -> tuple[Provenance, Provenance, bytes]:
        """The file's name is left out: those of benchmark logs often hold a host name."""
        provenance: Provenance = (without_home(original) if self._scrub else original) | self._overrides
        details = {**provenance.get("details", {}), "format": self.format, FLAGS: self._flags}
        if self.document.counters:
            details[COUNTERS] = self.document.counters
        provenance |= {"origin": "imported", "action": "import", "version": VERSION, "details": details}
        (setting,) = _encoded([[provenance.get("device"), self._overrides]])
        return self._shared.setdefault(id(original), (original, provenance, setting))

    def _check_labels(self, points: list[Point]) -> None:
        """A label over a file's own names would turn different things into repetitions of one."""
        held = {
            "variant": (point["variant"] for point in points),
            "program": (point.get("program") for point in points),
            "device": (point.get("provenance", _NO_PROVENANCE).get("device", {}).get("name") for point in points),
        }
        for flag, names in self._labelled.items():
            names.update(map(str, filter(None, held[flag])) if getattr(self.options, flag) else ())
            if len(names) > 1:
                advice = "name them with --rename=OLD=NEW" if flag == "variant" else "leave it out, and filter later"
                raise CkError(
                    f"it holds several {flag}s, such as {min(names)[:80]!r}, which --{flag} would make one; {advice}"
                )


def _batches(points: Iterator[Point]) -> Iterator[list[Point]]:
    while True:
        with timer("read file"):
            batch = list(islice(points, _BATCH))
        if not batch:
            return
        yield batch


def _encoded(values: list[Any]) -> list[bytes]:
    try:
        return list(map(_encode, values))
    except (TypeError, ValueError, OverflowError) as error:
        raise CkError(f"it holds a value that cannot be stored: {error}") from error


def _check_times(points: list[Point]) -> None:
    times = [point["metrics"].get("time_ms", 0.0) for point in points]
    times += chain.from_iterable([point["samples"].get("time_ms", ()) for point in points])
    if min(times) >= 0 and sum(times) < math.inf:
        return
    for point in points:
        for time in (point["metrics"].get("time_ms", 0.0), *point["samples"].get("time_ms", ())):
            if not 0.0 <= time < math.inf:
                described = describe_point(point)[:200]
                raise CkError(f"{described!r} has a time of {time} ms; correct it or mark it as failed")
