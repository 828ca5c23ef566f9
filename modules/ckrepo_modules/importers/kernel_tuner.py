"""Kernel Tuner's cache files, finished or not."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from ckrepo import CkError
from ckrepo_modules.common.metrics import Direction
from ckrepo_modules.common.point import UNNAMED_VARIANT, Point, Provenance, Status
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document, check_shape

# The objectives whose direction Kernel Tuner knows, and which their names do not tell ck-lite.
OBJECTIVES: dict[str, Direction] = {"cost": "minimize", "loss": "minimize"}
OBJECTIVES |= dict.fromkeys(("GFLOPS/W", "TFLOPS/W", "GFLOP/J", "TFLOP/J", "fitness"), "maximize")
_FAILURES: dict[str, Status] = {
    "CompilationFailedConfig": "build_failed",
    "RuntimeFailedConfig": "launch_failed",
    "InvalidConfig": "skipped",
    "ErrorConfig": "launch_failed",
}
_ERROR_TIME = 1e20  # the score that Kernel Tuner gives an invalid configuration
_NOT_METRICS = {"time", "times", "timestamp"}
_NOT_METRICS |= {"compile_time", "verification_time", "benchmark_time", "strategy_time", "framework_time"}
_ENTRY_KEY = re.compile(r'\s*+,?\s*+"(?:[^"\\\n]|\\.)*+"\s*+:\s*+(?=\{)')


class _File(Struct):
    tune_params_keys: list[str]
    cache: dict[str, dict[str, Any]]
    device_name: str | None = None
    kernel_name: str | None = None
    problem_size: int | str | list[int | str] | None = None


class _Timing(Struct):
    time: float | None = None
    times: list[float] | None = None


def recognises(document: Document) -> bool:
    return document.has_keys("tune_params_keys")


def read(document: Document, options: ImportOptions) -> Iterator[Point]:
    try:
        file = document.parse(_File)
    except CkError:
        if not document.json_error:
            raise
        file = _close_unfinished(document).parse(_File)
    provenance = fields.tuning_provenance([fields.parameter_name(name) for name in file.tune_params_keys])
    if known := {name: {"direction": way} for name, way in OBJECTIVES.items() if document.has_keys(name)}:
        provenance["metrics"] = known
    if file.device_name:
        provenance["device"] = {"name": file.device_name}
    sizes = file.problem_size if isinstance(file.problem_size, list) else [file.problem_size]
    problem = {"problem_size": sizes[0] if len(sizes) == 1 else "x".join(map(str, sizes))} if any(sizes) else {}
    variant, names = file.kernel_name or UNNAMED_VARIANT, file.tune_params_keys
    no_metrics = {*_NOT_METRICS, *problem, *provenance["tunables"]}
    texts = {name: {value for one in file.cache.values() if type(value := one.get(name)) is str} for name in names}
    numbers = {name: fields.typed_column(name, column) for name, column in texts.items() if column}
    for key in list(file.cache):
        entry = file.cache.pop(key)  # its memory goes to the encoded points
        try:
            values = {name: entry[name] for name in names}
            values |= {name: read[values[name]] for name, read in numbers.items() if type(values[name]) is str}
            params = problem | fields.parameters(values)
            point = _point(variant, params, entry, no_metrics, provenance)
        except KeyError as error:
            raise CkError(f"entry {key[:80]!r} has no {error}") from error
        except CkError as error:
            raise CkError(f"in entry {key[:80]!r} {error}") from error
        yield fields.dated(point, str(entry["timestamp"]), document) if "timestamp" in entry else point


def _point(
    variant: str, params: dict[str, Any], entry: dict[str, Any], no_metrics: set[str], provenance: Provenance
) -> Point:
    if marker := entry.get("__error__") or _failure_in(entry):
        return fields.unmeasured(variant, params, _FAILURES.get(str(marker), "launch_failed"), str(marker), provenance)
    timing = check_shape(entry, _Timing)
    metrics = {} if timing.time is None else {"mean_time_ms" if timing.times else "time_ms": timing.time}
    if not no_metrics.issuperset(entry):
        metrics |= fields.numeric_metrics({name: value for name, value in entry.items() if name not in no_metrics})
    if "compile_time" in entry:
        metrics |= fields.numeric_metrics({"compile_time_ms": entry["compile_time"]})
    return fields.measured(variant, params, timing.times or [], metrics, provenance)


def _failure_in(entry: dict[str, Any]) -> str | None:
    """Before 1.5 the marker takes the place of the objective, which need not be the time."""
    if entry.get("time") == _ERROR_TIME:
        return "ErrorConfig"
    if entry.get("times") and isinstance(entry.get("time"), float):
        return None
    return next((value for value in entry.values() if type(value) is str and value in _FAILURES), None)


def _close_unfinished(document: Document) -> Document:
    """The file up to its last whole entry. Only the end can be missing: damage before that is an error."""
    text = document.text
    opening = re.search(r'"cache"\s*:\s*\{', text)
    if not opening:
        raise CkError(document.json_error)
    end, decoder = opening.end(), json.JSONDecoder()
    while key := _ENTRY_KEY.match(text, end):
        try:
            end = decoder.raw_decode(text, key.end())[1]
        except (ValueError, RecursionError):
            break
    rest = text[end:].strip(", \t\n\0")
    if rest != "}" and "}" in rest and "\n" in rest:
        raise CkError(f"it is damaged after line {text.count(chr(10), 0, end) + 1}, before its end; correct that entry")
    torn = "; its last entry is cut off and left out" if rest not in ("", "}") else ""
    document.warn(f"the cache is unfinished{torn}; its complete entries are imported")
    return document.with_text(text[:end] + "}}")


IMPORTER = Importer(recognises, read)
