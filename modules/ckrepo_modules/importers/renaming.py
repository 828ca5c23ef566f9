"""--rename and --constants, for every format: they let a file's names agree with those of other results."""

from collections.abc import Iterable, Iterator
from typing import Any

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document

_LABELS = ("variant", "program", "dataset", "device")


def read_renamed(importer: Importer, document: Document, options: ImportOptions) -> Iterable[Point]:
    document.renames = _pairs(options.rename, "--rename", "N=n")
    constants = {
        name: fields.typed(text) for name, text in _pairs(options.constants, "--constants", "alpha=0.5").items()
    }
    points = importer.read(document, options)
    points = _renamed(points, document.renames) if document.renames else points
    return _with_constants(points, constants) if constants else points


def _pairs(items: list[str] | None, flag: str, example: str) -> dict[str, str]:
    pairs = {left.strip(): right.strip() for item in items or () for left, _, right in [item.rpartition("=")]}
    if not all([*pairs, *pairs.values()]) or len(pairs) < len(items or ()):
        raise CkError(f"{flag} takes pairs with commas between, each name once, as in {flag}={example}")
    return pairs


def _with_constants(points: Iterable[Point], constants: dict[str, Any]) -> Iterator[Point]:
    if labels := [name for name in constants if fields.parameter_name(name) != name]:
        raise CkError(f"--constants adds parameters, and {labels[0]} is none; see --variant, --program and --device")
    for point in points:
        if held := constants.keys() & point["params"].keys():
            raise CkError(f"--constants names {min(held)}, which it has already")
        yield point | {"params": point["params"] | constants}


def _renamed(points: Iterable[Point], renames: dict[str, str]) -> Iterator[Point]:
    """`renames` may shrink when the first point is read: a reader takes out those that it applies itself."""
    names: set[str] = set()
    origins: dict[tuple[str, str], Any] = {}
    shared: dict[tuple[int, str], tuple[Provenance, Provenance]] = {}  # with the original, so no id is reused
    for given in points:
        if not renames:
            yield given
            continue
        point: Any = dict(given)
        provenance = given.get("provenance", {})
        names.update(given["params"], given["metrics"], [given["variant"]])
        for part in ("params", "metrics", "samples", "intervals"):
            if part in point:
                point[part] = _with_names(point[part], renames, _LABELS if part == "params" else ())
        if given["variant"] not in given["params"]:
            point["variant"] = renames.get(given["variant"], given["variant"])
        labels = {label: str(point["params"].pop(label)) for label in _LABELS if label in point["params"]}
        before = {**given, "device": provenance.get("device", {}).get("name")}
        for label, value in ({"variant": point["variant"]} | labels).items():
            if (first := origins.setdefault((label, value), before.get(label))) != before.get(label):
                raise CkError(f"--rename would make one {label} of {first!r} and {before.get(label)!r}")
        key = id(provenance), labels.pop("device", "")
        if key not in shared:
            shared[key] = provenance, _provenance(provenance, renames, key[1])
        yield point | labels | {"provenance": shared[key][1]}
    if names and (unknown := [name for name in renames if name not in names]):
        raise CkError(f"--rename names {unknown[0][:80]!r}, which it does not have{suggest(unknown[0], names)}")


def _with_names(values: dict[str, Any], renames: dict[str, str], labels: tuple[str, ...]) -> dict[str, Any]:
    renamed = {}
    for old, value in values.items():
        new = renames.get(old, old)
        if new != old and new not in labels:
            new = fields.parameter_name(new) if labels else new
        if new in renamed:
            raise CkError(f"--rename gives two values the name {new!r}; rename the other one too")
        renamed[new] = value
    return renamed


def _provenance(original: Provenance, renames: dict[str, str], device: str) -> Provenance:
    provenance = original.copy()
    for part in ("tunables", "swept"):
        if part in provenance:
            new = (renames.get(name, name) for name in provenance[part])
            provenance[part] = [fields.parameter_name(name) for name in new if name not in _LABELS]
    if device:
        provenance["device"] = {"name": device}
    return provenance
