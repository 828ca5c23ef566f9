"""pytest-benchmark's `--benchmark-json` files and saved runs."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document, check_shape

_METRICS = fields.declare("ops", "calls/s")


class _Stats(Struct):
    median: float
    rounds: int
    mean: float | None = None
    min: float | None = None
    stddev: float | None = None
    ops: float | None = None
    data: list[Any] | None = None  # people shorten it, and leave a "..." behind


class _Benchmark(Struct):
    fullname: str
    stats: _Stats
    group: str | None = None
    params: dict[str, Any] | None = None
    extra_info: dict[str, Any] | None = None


class _File(Struct):
    benchmarks: list[_Benchmark]
    machine_info: dict[str, Any]
    commit_info: dict[str, Any] | None = None
    datetime: str | None = None


def recognises(document: Document) -> bool:
    return document.has_keys("machine_info", "benchmarks")


def read(document: Document, options: ImportOptions) -> Iterator[Point]:
    file = document.parse(_File)
    document.private.add(str(file.machine_info.get("node", "")))
    host = _host(file.machine_info)
    commit = {key: value for key, value in (file.commit_info or {}).items() if key in ("id", "dirty")}
    cases = [_case(benchmark) for benchmark in file.benchmarks]
    uses = Counter(map(repr, cases))
    for benchmark, (variant, params) in zip(file.benchmarks, cases, strict=True):
        if uses[repr((variant, params))] > 1 and _test_id(benchmark):
            params["id"] = _test_id(benchmark)
    for benchmark, (variant, params) in zip(file.benchmarks, fields.numbered(cases), strict=True):
        # Its text is left out, since that is where people note the host and the environment.
        extra = {key: value for key, value in (benchmark.extra_info or {}).items() if isinstance(value, int | float)}
        details = {"commit": commit, "group": benchmark.group, "extra_info": extra}
        provenance: Provenance = {"host": host, "metrics": _METRICS, "details": {k: v for k, v in details.items() if v}}
        stats = benchmark.stats
        whole = stats.data if stats.data and len(stats.data) == stats.rounds else []  # else trimmed: not the samples
        times = [1e3 * time for time in check_shape(whole, list[float])]
        point = fields.measured(variant, params, times, _summary(stats), provenance)
        yield fields.dated(point, file.datetime, document)


def _test_id(benchmark: _Benchmark) -> str:
    return benchmark.fullname.partition("[")[2].removesuffix("]")


def _case(benchmark: _Benchmark) -> tuple[str, dict[str, Any]]:
    """The test's id stands in for values that are no plain ones: an object's text holds its address in one run."""
    given = benchmark.params or {}
    params = {
        name: value
        for name, value in given.items()
        if isinstance(value, int | float) or (isinstance(value, str) and not value.startswith("UNSERIALIZABLE["))
    }
    if _test_id(benchmark) and (not given or len(params) < len(given)):
        params["id_" if "id" in params else "id"] = _test_id(benchmark)
    return benchmark.fullname.partition("[")[0], fields.parameters(params)


def _summary(stats: _Stats) -> dict[str, float]:
    seconds = {
        "time_ms": stats.median,
        "mean_time_ms": stats.mean,
        "min_time_ms": stats.min,
        "stddev_time_ms": stats.stddev,
    }
    times = {name: 1e3 * value for name, value in seconds.items() if value is not None}
    return times | fields.numeric_metrics({"ops": stats.ops, "rounds": stats.rounds})


def _host(machine: dict[str, Any]) -> dict[str, Any]:
    cpu = machine["cpu"] if isinstance(machine.get("cpu"), dict) else {}
    facts = {
        "cpu": cpu.get("brand_raw") or cpu.get("brand") or machine.get("processor"),
        "cores": cpu.get("count"),
        "os": machine.get("system"),
        "python": machine.get("python_version"),
    }
    return {key: value for key, value in facts.items() if value and isinstance(value, str | int)}


IMPORTER = Importer(recognises, read)
