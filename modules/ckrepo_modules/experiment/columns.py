"""An experiment's points as columns, cached, and brought up to date with only the segments that are new."""

import json
import marshal
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

from ckrepo import CkError, Entry, timer
from ckrepo.files import stamp_of
from ckrepo_modules.common.metrics import BUILT_IN
from ckrepo_modules.common.point import ORIGINAL, RESERVED_COLUMNS, Point, Provenance
from ckrepo_modules.common.statistics import point_interval
from ckrepo_modules.experiment.order import order_of
from ckrepo_modules.experiment.point_files import find_point_files, read_point_files
from ckrepo_modules.experiment.storage.cache import entry_cache_path, load_cached, store_cached
from ckrepo_modules.experiment.storage.contents import despite_compaction, latest_turns, living_order
from ckrepo_modules.experiment.storage.layout import SEGMENTS, segment_stamps
from ckrepo_modules.experiment.storage.segments import Segment, read_or_report
from ckrepo_modules.experiment.storage.spool import recover_spools

Columns = dict[str, list[Any]]
Names = tuple[str, ...]
Shape = tuple[Names, Names, Names, Names, Names]  # parameters, the tunable ones, the swept ones, labels, metrics

# Columns for our own use. No expression can name them, since a backtick cannot be quoted.
SHAPE = "`shape"  # the names of the row's columns, shared between rows
PROVENANCE = "`provenance"  # marshalled: each added point has its own, and few commands look at them
FILE = "`file"  # the segment's name; empty for a point that CK wrote or that is still spooled
LINE = "`line"
ENTRY = "`entry"
ORDER = "`order"  # a time by which later points sort after earlier ones
KEY = "`key"  # equal for measurements of which one can stand in for the other

STANDARD_METRICS = tuple(BUILT_IN)
_OWN = ("timestamp", "program", "variant", "dataset", "status", "message", "verified")
MAX_CELLS = 100_000_000
_BATCH = 32  # segments at a time: their objects then stay in the processor's cache


class Loaded(NamedTuple):
    columns: Columns
    damage: dict[str, str]  # path -> what is wrong
    turns: dict[str, int]  # of the points that were deleted or restored; odd for a deletion


def load_columns(entry: Entry) -> Loaded:
    with timer("load table"):
        return despite_compaction(lambda: _load(entry))


def no_columns() -> Columns:
    return _columns_of([])


def _load(entry: Entry) -> Loaded:
    spooled = recover_spools(entry)
    tools = find_point_files(entry)
    theirs = {file.name: stamp_of(file.stat()) for files in tools for file in files.sources()}
    ours = segment_stamps(entry)
    path = entry_cache_path("tables", entry)
    known_theirs, known, turns, damage, columns = load_cached(path) or (None, {}, {}, {}, {})
    if (known_theirs, known) != (theirs, ours):
        if known_theirs != theirs or not known.items() <= ours.items():
            points, damage = read_point_files(tools)
            known, turns, columns = {}, {}, _columns_of([("", Segment([], points, [0] * len(points)))])
        directory = f"{entry.directory}/{SEGMENTS}"
        names = [name for name in ours if name not in known]
        parts: list[Columns] = [columns]
        for start in range(0, len(names), _BATCH):
            segments = {name: read_or_report(f"{directory}/{name}") for name in names[start : start + _BATCH]}
            damage |= {f"{directory}/{name}": segment.damage for name, segment in segments.items() if segment.damage}
            latest_turns(segments.values(), turns)
            parts.append(_columns_of(segments.items()))
            del segments
        columns = _living(concatenate(parts), turns)
        del parts
        store_cached(path, (theirs, ours, turns, damage, columns))
    if spooled:
        columns = _living(concatenate([columns, _columns_of(("", segment) for segment in spooled)]), turns)
    return Loaded(columns, damage, turns)


def _living(columns: Columns, turns: dict[str, int]) -> Columns:
    order = living_order(columns["point"], columns[ORDER], turns)
    return columns if order == list(range(len(columns["point"]))) else take(columns, order)


def take(columns: Columns, rows: list[int]) -> Columns:
    return {name: list(map(values.__getitem__, rows)) for name, values in columns.items()}


def concatenate(parts: list[Columns]) -> Columns:
    filled = [part for part in parts if part.get("point")]
    if len(filled) < 2:
        return filled[0] if filled else parts[-1]
    names = dict.fromkeys(chain.from_iterable(filled))
    _check_size(sum(len(part["point"]) for part in filled), len(names))
    return {
        name: list(chain.from_iterable(part.get(name) or [None] * len(part["point"]) for part in filled))
        for name in names
    }


def _check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise CkError(
            f"{rows:,} points with {columns:,} different columns exceed the limit of {MAX_CELLS:,} cells; "
            "keep unrelated results in separate experiments"
        )


def _columns_of(segments: Iterable[tuple[str, Segment]]) -> Columns:
    points: list[Point] = []
    columns: Columns = {FILE: [], LINE: []}
    for name, segment in segments:
        points += segment.points
        columns[FILE] += [name] * len(segment.points)
        columns[LINE] += segment.line_numbers
    columns["point"] = [point["point"] for point in points]
    columns[ORDER], columns[KEY] = list(map(order_of, points)), [point.get("key") for point in points]
    for name in _OWN:
        columns[name] = _shared([point.get(name) for point in points])
    provenances = {id(point["provenance"]): point["provenance"] for point in points}
    places = {key: place for place, key in enumerate(provenances)}
    rows = [places[id(point["provenance"])] for point in points]
    columns |= take(_provenance_columns(list(provenances.values())), rows)
    columns[SHAPE] = _shapes(points, columns[SHAPE])
    columns |= _measurements(points)
    labels = [_labels_of(provenance) for provenance in provenances.values()]
    names = dict.fromkeys(chain.from_iterable(labels))
    _check_size(len(points), len(names) + len(columns))
    cells = take({parameter_column(name): _scalars([one.get(name) for one in labels]) for name in names}, rows)
    return columns | {name: _overlaid(columns.get(name), values) for name, values in cells.items()}


def _overlaid(values: list[Any] | None, others: list[Any] | None) -> list[Any]:
    """Two columns of one name, of which the first counts where a row has both."""
    if values and others:
        return [other if value is None else value for value, other in zip(values, others, strict=True)]
    return values or others or []


def _labels_of(provenance: Provenance) -> dict[str, Any]:
    """Facts that get a column, but neither tell cases apart nor were measured."""
    labels = provenance.get("details", {}).get("labels")
    facts = {"compiler": provenance.get("compiler"), "note": provenance.get("note"), **provenance.get("git", {})}
    return {name: fact for name, fact in facts.items() if fact is not None} | (
        labels if isinstance(labels, dict) else {}
    )


def _shared(values: list[Any]) -> list[Any]:
    """One object for each distinct text, in memory and so in the cache."""
    first: dict[Any, Any] = {}
    return [first.setdefault(value, value) for value in values]


def parameter_column(name: str) -> str:
    return f"param_{name}" if name in RESERVED_COLUMNS or name.startswith("`") else name


def metric_column(name: str) -> str:
    return name if name in STANDARD_METRICS or parameter_column(name) == name else f"metric_{name}"


def _shapes(points: list[Point], roles: list[tuple[Names, Names, Names]]) -> list[Shape]:
    shapes: dict[Any, Any] = {}
    column = []
    for point, role in zip(points, roles, strict=True):
        key = tuple(point["params"]), *role, tuple(point["metrics"])
        if (shape := shapes.get(key)) is None:
            settings = (tuple(map(parameter_column, names)) for names in key[:-1])
            shape = shapes[key] = (*settings, tuple(map(metric_column, key[-1])))
        column.append(shape)
    return column


def _without_original(provenance: Provenance) -> Any:
    details = provenance.get("details", {})
    if ORIGINAL not in details:
        return provenance
    brief = provenance.copy()
    brief["details"] = details.copy()
    del brief["details"][ORIGINAL]
    return brief


def _provenance_columns(provenances: list[Provenance]) -> Columns:
    """A row for each provenance. SHAPE holds the part of a shape that it decides."""
    devices, hosts = ([one.get(name, {}) for one in provenances] for name in ("device", "host"))
    sources: dict[str, tuple[Any, str]] = {"device": (devices, "name"), "device_type": (devices, "type")}
    sources |= {"driver": (devices, "driver"), "machine": (hosts, "machine")}
    sources |= {name: (provenances, name) for name in ("ran_on", "origin", "source_hash", "run_id")}
    columns = {
        name: _shared([None if (value := record.get(key)) is None else str(value) for record in records])
        for name, (records, key) in sources.items()
    }
    columns["cold_cache"] = [bool(one.get("cold_cache")) for one in provenances]
    columns["quick"] = [bool(one.get("quick")) for one in provenances]
    columns[PROVENANCE] = [marshal.dumps(_without_original(one)) for one in provenances]
    columns[SHAPE] = [
        (tuple(one.get("tunables", ())), tuple(one.get("swept", ())), tuple(_labels_of(one))) for one in provenances
    ]
    return columns


def _measurements(points: list[Point]) -> Columns:
    params, metrics = [point["params"] for point in points], [point["metrics"] for point in points]
    param_names, metric_names = dict.fromkeys(chain.from_iterable(params)), dict.fromkeys(chain.from_iterable(metrics))
    _check_size(len(points), len(param_names) + len(metric_names))
    columns = {parameter_column(name): _scalars([row.get(name) for row in params]) for name in param_names}
    for name in metric_names:
        columns[metric_column(name)] = _overlaid([row.get(name) for row in metrics], columns.get(metric_column(name)))
    intervals = [_time_interval(point) for point in points]
    columns["time_ms_low"] = [interval[0] for interval in intervals]
    columns["time_ms_high"] = [interval[1] for interval in intervals]
    columns["samples"] = [max(map(len, point["samples"].values()), default=0) for point in points]
    columns["processes"] = [
        len(set(point.get("processes", ()))) or min(count, 1)
        for point, count in zip(points, columns["samples"], strict=True)
    ]
    return columns


def _scalars(values: list[Any]) -> list[Any]:
    """Cells can be hashed and printed: a list or a dict becomes its JSON text."""
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        return [json.dumps(value) if isinstance(value, list | dict) else value for value in values]
    return _shared(values) if kinds <= {str, type(None)} else values


def _time_interval(point: Point) -> Any:
    samples = point["samples"].get("time_ms", ())
    if len(samples) > 1 and (interval := point_interval(samples, point.get("processes"))):
        return interval
    given = point["intervals"].get("time_ms", ()) if "intervals" in point else ()
    return given if len(given) == 2 else (None, None)
