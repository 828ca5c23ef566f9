"""airspeed velocity's results: a directory with a file for each commit, machine and environment, or one such file."""

import ast
import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from ckrepo import CkError
from ckrepo.names import derived_uid
from ckrepo.terminal import count_of
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.common.privacy import anonymous
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document, check_shape, open_document

_NEWEST_VERSION = 2
_LISTING = "benchmarks.json"
_UNITS = {"time": "seconds", "timeraw": "seconds", "mem": "bytes", "peakmem": "bytes"}  # by the start of the name


class _File(Struct):
    commit_hash: str
    results: dict[str, Any]
    date: float | None = None  # the commit's, in milliseconds
    params: dict[str, Any] = {}  # of the machine
    python: str = ""
    requirements: dict[str, Any] = {}
    env_vars: dict[str, Any] = {}
    result_columns: list[str] = []
    started_at: dict[str, float | None] = {}  # this and the next are version 1's
    benchmark_version: dict[str, str | None] = {}
    version: int = 1


class _Result(Struct):
    """The lists have an item for each combination of the parameters."""

    result: list[float | None] | None = None  # None: it failed; NaN: it was skipped
    params: list[list[str]] | None = None
    version: str | None = None
    started_at: float | None = None
    stats_ci_99_a: list[float | None] | None = None
    stats_ci_99_b: list[float | None] | None = None
    samples: list[list[float] | None] | None = None


class _Benchmark(Struct):
    param_names: list[str] = []
    unit: str = ""
    version: str | None = None


def recognises(document: Document) -> bool:
    return document.has_keys("commit_hash", "results", "params")


def read(document: Document, options: ImportOptions) -> Iterator[Point]:
    content = check_shape(document.json, dict[str, Any])
    files = {document.name: content} if "commit_hash" in content else content
    listed = check_shape(files.get(_LISTING) or _listing_above(document), dict[str, Any])
    benchmarks = {name: check_shape(one, _Benchmark) for name, one in listed.items() if isinstance(one, dict)}
    results = [_checked(name, one) for name, one in files.items() if isinstance(one, dict) and "commit_hash" in one]
    document.private.update(str(file.params.get("machine", "")) for file in results)
    outdated = 0
    for file in sorted(results, key=lambda file: file.date or 0):
        provenance, environment = _provenance(file), _environment(file)
        for name, row in file.results.items():
            result, benchmark = _result(file, name, row), benchmarks.get(name, _Benchmark())
            if result.version and benchmark.version and result.version != benchmark.version:
                outdated += 1
            else:
                yield from _points(name, result, benchmark, environment, provenance)
    if outdated:
        document.warn(f"{count_of(outdated, 'result')} of benchmarks that were edited since are left out, as in asv")


def _listing_above(document: Document) -> Any:
    """That of the results to which one machine's directory or one file belongs."""
    folder = document.directory
    if not (folder and (folder / "machine.json").is_file() and (file := folder.resolve().parent / _LISTING).is_file()):
        document.warn(f"without asv's {_LISTING}, parameters are numbered and a track_ benchmark has no unit")
        return {}
    try:
        return open_document(file).json
    except CkError as error:
        raise CkError(f"{_LISTING}: {error}") from error


def _checked(name: str, content: dict[str, Any]) -> _File:
    try:
        file = check_shape(content, _File)
    except CkError as error:
        raise CkError(f"{name.rpartition('/')[2]}: {error}") from error
    if file.version > _NEWEST_VERSION:
        raise CkError(f"it has asv's format {file.version}, and ck-lite reads up to {_NEWEST_VERSION}")
    if not 0 <= (file.date or 0) < 1e14:
        raise CkError(f"the date of commit {file.commit_hash[:12]} is not valid")
    return file


def _provenance(file: _File) -> Provenance:
    machine, cpu = str(file.params.get("machine", "")), str(file.params.get("cpu") or "CPU")
    return {
        "run_id": derived_uid("asv", machine, file.commit_hash, str(_environment(file))),
        "device": {"name": cpu, "type": "cpu"},
        "host": {"machine": derived_uid("asv machine", machine), "cpu": cpu, "os": str(file.params.get("os", ""))},
        "git": {"commit": file.commit_hash, "dirty": False},
        "history": {"date": int(file.date // 1000)} if file.date else {},
    }


def _environment(file: _File) -> dict[str, str]:
    """What tells environments apart. asv's own name for one can hold a path, and variables are never recorded."""
    words = [f"py{file.python}", *(f"{name}{version or ''}" for name, version in sorted(file.requirements.items()))]
    return {
        "environment": "-".join([*words, *([anonymous(str(sorted(file.env_vars.items())))] if file.env_vars else ())])
    }


def _result(file: _File, name: str, row: Any) -> _Result:
    if file.version > 1:
        return check_shape(dict(zip(file.result_columns, check_shape(row, list[Any]), strict=False)), _Result)
    row = row if isinstance(row, dict) else {"result": row}
    values = row.get("result")
    row = row | {"result": values if isinstance(values, list | None) else [values]}
    return check_shape(
        row | {"version": file.benchmark_version.get(name), "started_at": file.started_at.get(name)}, _Result
    )


def _points(
    name: str, result: _Result, benchmark: _Benchmark, environment: dict[str, str], provenance: Provenance
) -> Iterator[Point]:
    axes, kind = result.params or [], name.rpartition(".")[2].partition("_")[0]
    names = (
        benchmark.param_names
        if len(benchmark.param_names) == len(axes)
        else [f"param{i + 1}" for i in range(len(axes))]
    )
    count = math.prod(map(len, axes))
    if count != len(result.result) if result.result else count > 100_000:
        raise CkError(f"{name[:80]} has {len(result.result or ())} results for {count:,} combinations of parameters")
    unit = benchmark.unit or _UNITS.get(kind, "")
    metric, factor = {"seconds": ("time_ms", 1e3), "bytes": ("memory_bytes", 1.0)}.get(unit, ("value", 1.0))
    columns = (result.result, result.stats_ci_99_a, result.stats_ci_99_b, result.samples)
    rows: Any = zip(*(itertools.chain(column or (), itertools.repeat(None)) for column in columns), strict=False)
    for texts, (value, low, high, samples) in zip(itertools.product(*axes), rows, strict=False):
        params = environment | fields.parameters(dict(zip(names, map(_literal, texts), strict=True)))
        if value is None:
            point = fields.unmeasured(name, params, "crashed", "it failed in asv, or did not build", provenance)
        elif math.isnan(value):
            point = fields.unmeasured(name, params, "skipped", "asv skipped it", provenance)
        else:
            point = fields.measured(name, params, [], {metric: factor * value}, provenance)
            if samples:
                point["samples"] = {metric: [factor * sample for sample in samples]}
            elif low is not None and high is not None and 0 < low <= high < math.inf:
                point["intervals"] = {metric: [factor * low, factor * high]}
        if result.started_at and 0 < result.started_at < 1e14:
            point["timestamp"] = datetime.fromtimestamp(result.started_at / 1e3, UTC).isoformat(timespec="microseconds")
        yield point


def _literal(text: str) -> Any:
    """asv keeps each parameter's repr."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if len(text) < 200 and isinstance(value := ast.literal_eval(text), int | float | str):
            return value
    return text


IMPORTER = Importer(recognises, read)
