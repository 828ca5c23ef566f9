"""Google Benchmark's `--benchmark_out` JSON."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from ckrepo import CkError
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.common.statistics import middle
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document, check_shape

_AGGREGATE_SUFFIX = re.compile(r"_(mean|median|stddev|cv|BigO|RMS)$")
_OLD_NON_FINITE = re.compile(r'(?<=": )(-?)(nan|inf)(?=,?$)', re.MULTILINE)  # as versions before 1.5 wrote them
_BOOKKEEPING = {"family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads", "iterations"}
_METRICS = fields.declare("bytes_per_second", "B/s") | fields.declare("items_per_second", "items/s")
_METRICS |= fields.declare("allocs_per_iter", "", "minimize") | fields.declare("max_bytes_used", "B")
_METRICS |= fields.declare("total_allocated_bytes", "B") | fields.declare("net_heap_growth", "B")
_CONTEXT_KEPT = ("mhz_per_cpu", "cpu_scaling_enabled", "load_avg", "library_version", "library_build_type")


class _Row(Struct):
    name: str
    run_name: str = ""
    run_type: str = ""
    aggregate_name: str = ""
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: str = "ns"
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""


class _File(Struct):
    benchmarks: list[_Row]
    context: dict[str, Any] = {}


def recognises(document: Document) -> bool:
    return document.has_keys("context", "benchmarks") and not document.has_keys("machine_info")


def read(document: Document, options: ImportOptions) -> Iterator[Point]:
    if document.json_error:
        text = _OLD_NON_FINITE.sub(lambda word: "NaN" if word[2] == "nan" else f"{word[1]}Infinity", document.text)
        document = Document(document.name, text)
    file = document.parse(_File)
    provenance = _provenance(file.context)
    provenance["metrics"] = {name: keys for name, keys in _METRICS.items() if f'"{name}"' in document.text}
    plain_names = {row.name for row in file.benchmarks}
    cases: dict[str, list[tuple[_Row, dict[str, Any]]]] = {}
    for row, everything in zip(file.benchmarks, document.json["benchmarks"], strict=True):
        if not row.run_type:
            _classify_old_row(row, plain_names)
        if row.aggregate_name not in ("BigO", "RMS"):
            cases.setdefault(row.run_name or row.name, []).append((row, everything))
    for name, rows in cases.items():
        yield fields.dated(_point(name, rows, provenance), str(file.context.get("date", "")))


def _classify_old_row(row: _Row, names: set[str]) -> None:
    """Before 1.5 only a suffix marks an aggregate. A benchmark called BM_mean has no BM_stddev beside it."""
    if suffix := _AGGREGATE_SUFFIX.search(row.name):
        stem = row.name[: suffix.start()]
        if row.real_time is None or {f"{stem}_mean", f"{stem}_stddev"} <= names:
            row.run_name, row.run_type, row.aggregate_name = stem, "aggregate", suffix[1]


def _point(name: str, rows: list[tuple[_Row, dict[str, Any]]], provenance: Provenance) -> Point:
    variant, params = _split_name(name)
    for row, _ in rows:
        if row.error_occurred:
            return fields.unmeasured(variant, params, "launch_failed", row.error_message, provenance)
        if row.skipped:
            return fields.unmeasured(variant, params, "skipped", row.skip_message, provenance)
    if repetitions := [_metrics(*pair) for pair in rows if pair[0].run_type != "aggregate"]:
        shared = [key for key in repetitions[0] if all(key in repetition for repetition in repetitions)]
        samples = {key: [repetition[key] for repetition in repetitions] for key in shared}
        point = fields.measured(variant, params, [], {key: middle(samples[key]) for key in shared}, provenance)
        point["samples"] = samples
        return point
    summaries = {pair[0].aggregate_name: pair for pair in rows}
    if summary := summaries.get("median") or summaries.get("mean"):
        return fields.measured(variant, params, [], _metrics(*summary), provenance)
    raise CkError(f"{name[:80]!r} has no repetition, median or mean")


def _metrics(row: _Row, everything: dict[str, Any]) -> dict[str, float]:
    if row.real_time is None:
        raise CkError(f"{row.name[:80]!r} has no real_time")
    factor = fields.milliseconds_in(row.time_unit)
    times = {"time_ms": row.real_time * factor}
    if row.cpu_time is not None:
        times["cpu_time_ms"] = row.cpu_time * factor
    counters = {k: v for k, v in everything.items() if k not in _BOOKKEEPING and k not in _Row.__struct_fields__}
    return times | fields.numeric_metrics(counters)


def _split_name(name: str) -> tuple[str, dict[str, Any]]:
    """`BM_copy/rows:64/512/real_time` is the variant `BM_copy/real_time` with rows=64 and arg1=512."""
    family, *pieces = name.split("/")
    words, params = [family], dict[str, Any]()
    for piece in pieces:
        key, _, text = piece.rpartition(":")
        value = fields.typed(text)
        if isinstance(value, str) or key in params:
            words.append(piece)
        elif key != "repeats":  # how often it ran does not make it another case
            params[key or f"arg{len(params)}"] = value
    return "/".join(words), fields.parameters(params)


def _provenance(context: dict[str, Any]) -> Provenance:
    provenance: Provenance = {"details": {key: context[key] for key in _CONTEXT_KEPT if key in context}}
    if "num_cpus" in context:
        provenance["host"] = {"cores": check_shape(context["num_cpus"], int)}
    return provenance


IMPORTER = Importer(recognises, read)
