"""What `import` does to the points of every format: checks, the user's labels, ids and provenance."""

import math
from hashlib import sha256
from typing import Any

import msgspec

from ckrepo import CkError
from ckrepo.names import derived_uid
from ckrepo.release import VERSION
from ckrepo_modules.common.point import Point, Provenance, describe_point
from ckrepo_modules.importers.contract import ImportOptions
from ckrepo_modules.importers.csv_columns import find_name
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.privacy import may_mention_home, without_home

_encode = msgspec.json.Encoder(order="sorted").encode
_NO_PROVENANCE: Provenance = {}


def finish_points(points: list[Point], document: Document, format_: str, options: ImportOptions) -> None:
    """Each point in the list is replaced in turn, so that a large file is not held twice."""
    _check_labels(points, options)
    labels: Any = {key: value for key in ("program", "variant") if (value := getattr(options, key))}
    overrides = _overrides(points, options)
    scrub = without_home if may_mention_home(document.text) else lambda value: value
    shared: dict[int, tuple[Provenance, Provenance, bytes]] = {}  # it holds the original, so that no id is reused
    seen: dict[bytes, int] = {}
    for index, given in enumerate(points):
        point: Point = scrub({**given, **labels, "provenance": {}})
        _check_time(point)
        original = given.get("provenance", _NO_PROVENANCE)
        if id(original) not in shared:
            provenance = _provenance(scrub(original), overrides, format_)
            shared[id(original)] = original, provenance, _content([provenance.get("device"), overrides])
        _, provenance, setting = shared[id(original)]
        # A row's place is its number among equal rows, so rows that are sorted or added to keep their ids.
        content = sha256(setting + _content(point)).digest()
        seen[content] = place = seen.get(content, 0) + 1
        point["point"] = (content if place == 1 else sha256(b"%d%s" % (place, content)).digest())[:8].hex()
        point["verified"] = False  # ck-lite checked no output
        point["provenance"] = provenance
        points[index] = point
    first = next((point for point in points if point["status"] == "ok"), points[0])
    run_id = derived_uid(document.name.removesuffix(".gz"), first["point"])  # it stays as the file grows
    for _, provenance, _ in shared.values():
        provenance.setdefault("run_id", run_id)


def _check_labels(points: list[Point], options: ImportOptions) -> None:
    """A label over a file's own names would turn different things into repetitions of one."""
    held = {
        "variant": (point["variant"] for point in points),
        "program": (point.get("program") for point in points),
        "device": (point.get("provenance", _NO_PROVENANCE).get("device", {}).get("name") for point in points),
    }
    for flag, names in held.items():
        if getattr(options, flag) and len(set(names) - {None}) > 1:
            advice = "label them with --program instead" if flag == "variant" else "leave it out, and filter later"
            raise CkError(f"it holds several {flag}s, which --{flag} would make one; {advice}")


def _content(value: Any) -> bytes:
    try:
        return _encode(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise CkError(f"it holds a value that cannot be stored: {error}") from error


def _check_time(point: Point) -> None:
    for time in (point["metrics"].get("time_ms", 0), *point["samples"].get("time_ms", ())):
        if not 0 <= time < math.inf:
            raise CkError(f"{describe_point(point)[:200]!r} has a time of {time} ms; correct it or mark it as failed")


def _overrides(points: list[Point], options: ImportOptions) -> Provenance:
    overrides: Provenance = {"device": {"name": options.device}} if options.device else {}
    if options.tunables is not None:
        names = dict.fromkeys(name for point in points for name in point["params"])
        wanted = [] if options.tunables == ["none"] else options.tunables
        overrides["tunables"] = overrides["swept"] = [find_name(name, names, "--tunables") for name in wanted]
    return overrides


def _provenance(given: Provenance, overrides: Provenance, format_: str) -> Provenance:
    """The file's name is left out: those of benchmark logs often hold a host name."""
    details = {**given.get("details", {}), "format": format_}
    return {**given, **overrides, "origin": "imported", "action": "import", "version": VERSION, "details": details}
