"""Google Benchmark's `--benchmark_out`, as JSON or CSV."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from msgspec import Struct

from ckrepo import CkError
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.common.statistics import middle
from ckrepo_modules.importers import fields, google_csv
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document, check_shape

_SETTINGS = ("repeats", "iterations", "min_time", "min_warmup_time")  # how long it ran makes no other case
_AGGREGATE_PAIRS = (("mean", "stddev"), ("BigO", "RMS"))
_OLD_NON_FINITE = re.compile(r'(?<=": )(-?)(nan|inf)(?=,?$)', re.MULTILINE)  # as versions before 1.5 wrote them
_BOOKKEEPING = {"repetitions", "threads", "iterations", "label"}
_METRICS = fields.declare("bytes_per_second", "B/s") | fields.declare("items_per_second", "items/s")
_METRICS |= fields.declare("allocs_per_iter", "", "minimize") | fields.declare("max_bytes_used", "B")
_METRICS |= fields.declare("total_allocated_bytes", "B") | fields.declare("net_heap_growth", "B")
_CONTEXT_KEPT = ("mhz_per_cpu", "cpu_scaling_enabled", "load_avg", "library_version", "library_build_type")


class _Row(Struct):
    name: str
    run_name: str = ""
    run_type: str = ""
    aggregate_name: str = ""
    family_index: int | None = None
    per_family_instance_index: int | None = None
    repetition_index: int | None = None
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: str = "ns"
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""


_Benchmark = list[tuple[_Row, dict[str, Any]]]  # its rows, each also with the keys that _Row lacks


class _File(Struct):
    benchmarks: list[_Row]
    context: dict[str, Any] = {}


def recognises(document: Document) -> bool:
    if document.looks_like_json:
        return document.has_keys("context", "benchmarks") and not document.has_keys("machine_info")
    return google_csv.HEADER.search(document.text, 0, 100_000) is not None


def read(document: Document, options: ImportOptions) -> Iterator[Point]:
    context, benchmarks = _read_json(document) if document.looks_like_json else _read_csv(document.text)
    document.private.add(str(context.get("host_name", "")))
    provenance = _provenance(context)
    provenance["metrics"] = {name: keys for name, keys in _METRICS.items() if name in document.text}
    cases = _cases([rows[0][0].run_name or rows[0][0].name for rows in benchmarks])
    for (variant, params), rows in zip(cases, benchmarks, strict=True):
        yield fields.dated(_point(variant, params, rows, provenance), str(context.get("date") or ""), document)


def _read_json(document: Document) -> tuple[dict[str, Any], list[_Benchmark]]:
    if document.json_error:
        text = _OLD_NON_FINITE.sub(lambda word: "NaN" if word[2] == "nan" else f"{word[1]}Infinity", document.text)
        document = document.with_text(text)
    file = document.parse(_File)
    return file.context, list(_group(list(zip(file.benchmarks, document.json["benchmarks"], strict=True))).values())


def _read_csv(text: str) -> tuple[dict[str, Any], list[_Benchmark]]:
    benchmarks: dict[Any, _Benchmark] = defaultdict(list)
    for table in google_csv.read_tables(text):
        names = {row.get("name") for row in table}
        for row in table:  # repetitions are always followed by their mean
            row["repetition_index"] = None if f"{row.get('name')}_mean" in names else 0
        for key, rows in _group([(check_shape(row, _Row), row) for row in table]).items():
            for index, (repetition, _) in enumerate(rows):
                repetition.repetition_index = index
            benchmarks[key] += rows
    date = google_csv.DATE_LINE.search(text)
    return {"date": date[1] if date else ""}, list(benchmarks.values())


def _group(rows: _Benchmark) -> dict[Any, _Benchmark]:
    """The rows of each benchmark. Several can have one name; without family_index, only their order tells."""
    names, namesakes = {row.name for row, _ in rows}, Counter[str]()
    benchmarks: dict[Any, _Benchmark] = defaultdict(list)
    for row, everything in rows:
        stem, _, suffix = row.name.rpartition("_")
        # Without run_type only a suffix marks an aggregate. A benchmark called BM_mean has no BM_stddev beside it.
        if not row.run_type and any({f"{stem}_{a}", f"{stem}_{b}"} <= names for a, b in _AGGREGATE_PAIRS):
            row.run_name, row.run_type, row.aggregate_name = stem, "aggregate", suffix
        if row.aggregate_name in ("BigO", "RMS"):
            continue
        key = (name := row.run_name or row.name), row.family_index, row.per_family_instance_index
        if row.family_index is None and (earlier := benchmarks.get((*key, namesakes[name]))):
            if row.run_type == "aggregate":
                namesakes[name] += any(one.aggregate_name == row.aggregate_name for one, _ in earlier)
            else:
                namesakes[name] += row.repetition_index == 0 or earlier[-1][0].run_type == "aggregate"
        benchmarks[*key, namesakes[name]].append((row, everything))
    return benchmarks


def _cases(names: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A setting stays a parameter only of a variant whose benchmarks it tells apart."""
    split = list(map(_split_name, names))
    bare = [{key: text for key, text in params.items() if key not in _SETTINGS} for _, params in split]
    spellings = defaultdict(set)
    for name, (variant, _), params in zip(names, split, bare, strict=True):
        spellings[variant, repr(params)].add(name)
    telling = {variant for (variant, _), alike in spellings.items() if len(alike) > 1}
    kept = [full if variant in telling else rest for (variant, full), rest in zip(split, bare, strict=True)]
    return fields.numbered(zip((variant for variant, _ in split), fields.typed_rows(kept), strict=True))


def _point(variant: str, params: dict[str, Any], rows: _Benchmark, provenance: Provenance) -> Point:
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
        indices = [row.repetition_index for row, _ in rows if row.run_type != "aggregate"]
        if indices.count(0) > 1:  # the results of several processes were joined
            point["processes"] = [max(0, starts - 1) for starts in accumulate(int(index == 0) for index in indices)]
        return point
    summaries = {pair[0].aggregate_name: pair for pair in rows}
    if summary := summaries.get("median") or summaries.get("mean"):
        return fields.measured(variant, params, [], _metrics(*summary), provenance)
    raise CkError(f"{variant[:80]!r} has no repetition, median or mean")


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
        if isinstance(fields.typed(text), str) or key in params:
            words.append(piece)
        else:
            params[key or f"arg{len(params)}"] = text
    return "/".join(words), params


def _provenance(context: dict[str, Any]) -> Provenance:
    provenance: Provenance = {"details": {key: context[key] for key in _CONTEXT_KEPT if key in context}}
    if "num_cpus" in context:
        provenance["host"] = {"cores": check_shape(context["num_cpus"], int)}
    return provenance


IMPORTER = Importer(recognises, read)
