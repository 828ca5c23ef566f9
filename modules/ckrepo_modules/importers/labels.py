"""The flags that name things, for every format: they let a file's names agree with those of other results."""

from collections.abc import Iterable, Iterator
from typing import Any

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.common.point import NO_PROVENANCE, Point, Provenance
from ckrepo_modules.common.privacy import without_home
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.privacy import scrubbed

_LABELS = ("variant", "program", "dataset", "device")


def read_labelled(importer: Importer, document: Document, options: ImportOptions) -> Iterable[Point]:
    """The importer's points after --rename, --constants, --variant, --program and --device."""
    renames = document.renames = _pairs(options.rename, "--rename", "N=n")
    texts = _pairs(options.constants, "--constants", "alpha=0.5")
    if reserved := [name for name in texts if fields.parameter_name(name) != name]:
        raise CkError(
            f"--constants adds parameters, and {reserved[0]} is not one; see --variant, --program and --device"
        )
    (constants,) = fields.typed_rows([texts])
    given = {label: without_home(value) for label in _LABELS if (value := getattr(options, label, None))}
    points = scrubbed(importer.read(document, options), document)
    return _labelled(points, renames, constants, given) if renames or constants or given else points


def _pairs(items: list[str] | None, flag: str, example: str) -> dict[str, str]:
    pairs = {
        left.strip(): right.strip()
        for item in map(without_home, items or ())
        for left, _, right in [item.rpartition("=")]
    }
    if not all([*pairs, *pairs.values()]) or len(pairs) < len(items or ()):
        raise CkError(f"{flag} takes pairs with commas between, each name once, as in {flag}={example}")
    return pairs


def _labelled(
    points: Iterable[Point], renames: dict[str, str], constants: dict[str, Any], given: dict[str, str]
) -> Iterator[Point]:
    """`renames` lacks those that the reader applied itself."""
    names: set[str] = set()
    origins: dict[tuple[str, str], Any] = {}
    shared: dict[tuple[int, str], tuple[Provenance, Provenance]] = {}  # with the original, so no id is reused
    for original in points:
        point: Any = dict(original)
        provenance = original.get("provenance", NO_PROVENANCE)
        before = {**original, "device": provenance.get("device", {}).get("name")}
        labels = {}
        if renames:
            names.update(point["params"], point["metrics"], [point["variant"]])
            labels["variant"] = point["variant"]
            if point["variant"] not in point["params"]:
                labels["variant"] = renames.get(point["variant"], point["variant"])
            for part in point.keys() & {"params", "metrics", "samples", "intervals"}:
                point[part] = _renamed(point[part], renames, parameters=part == "params")
            labels |= {label: str(point["params"].pop(label)) for label in _LABELS if label in point["params"]}
        for label, name in (labels | given).items():  # two things under one name would count as repetitions
            old = (before.get(label), labels.get(label))
            if any(old) and (first := origins.setdefault((label, name), old)) != old:
                flag = f"--{label}" if label in given else "--rename"
                both = " and ".join(repr(str(one[0] if first[0] != old[0] else one[1])[:80]) for one in (first, old))
                raise CkError(f"it holds several {label}s, and {flag} would make one {label} of {both}")
        if clashes := constants.keys() & point["params"].keys():
            raise CkError(f"--constants names {min(clashes)}, which it has already")
        labels |= given
        if (key := (id(provenance), labels.pop("device", ""))) not in shared:
            shared[key] = provenance, _provenance(provenance, renames, key[1])
        yield point | labels | {"params": point["params"] | constants, "provenance": shared[key][1]}
    if names and (unknown := [name for name in renames if name not in names]):
        raise CkError(f"--rename names {unknown[0][:80]!r}, which it does not have{suggest(unknown[0], names)}")


def _renamed(values: dict[str, Any], renames: dict[str, str], *, parameters: bool) -> dict[str, Any]:
    renamed = {}
    for old, value in values.items():
        new = renames.get(old, old)
        if parameters and new != old and new not in _LABELS:
            new = fields.parameter_name(new)
        if new in renamed:
            raise CkError(f"--rename gives two values the name {new!r}; rename the other one too")
        renamed[new] = value
    return renamed


def _provenance(original: Provenance, renames: dict[str, str], device: str) -> Provenance:
    provenance = original.copy()
    for part in ("tunables", "swept"):
        if part in provenance:
            new = _renamed(dict.fromkeys(provenance[part]), renames, parameters=True)
            provenance[part] = [name for name in new if name not in _LABELS]
    if "metrics" in provenance:
        provenance["metrics"] = _renamed(provenance["metrics"], renames, parameters=False)
    if device:
        provenance["device"] = {"name": device}
    return provenance
