"""T4, the results format that Kernel Tuner and KTT share."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.common.point import UNNAMED_VARIANT, Point, Provenance, Status
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document, check_shape
from ckrepo_modules.importers.kernel_tuner import OBJECTIVES

EXTENSION_FORMAT = 1
STATUSES: dict[str, Status] = {
    "correct": "ok",
    "compile": "build_failed",
    "runtime": "launch_failed",
    "correctness": "wrong_result",
    "timeout": "timeout",
    "constraints": "skipped",
}
_TIME_NAMES = ("time", "TotalDuration")


class _Measurement(Struct):
    name: str
    value: Any = None
    unit: str | None = None


class _Times(Struct):
    runtimes: list[float] | None = None


class _OwnResult(Struct):
    """The point as ck-lite exported it, less its timestamp and the samples of its time, unless it has none."""

    point: Point
    provenance: int  # its place in the file's list


class _OwnMetadata(Struct):
    format: int
    provenances: list[Provenance] = []


class _Result(Struct):
    configuration: dict[str, Any]
    invalidity: str
    correctness: float | bool | None = None
    times: _Times = field(default_factory=_Times)
    timestamp: str | None = None
    objectives: list[str] = []
    measurements: list[_Measurement] = []
    ck_lite: _OwnResult | None = None


class _Metadata(Struct):
    timeunit: str | None = None
    device: Any = None
    platform: Any = None
    compute_api: Any = None
    ck_lite: _OwnMetadata | None = None


class _File(Struct):
    results: list[_Result]
    metadata: _Metadata = field(default_factory=_Metadata)


def recognises(document: Document) -> bool:
    return document.has_keys("results", "configuration", "invalidity")


def read(document: Document, options: ImportOptions) -> Iterator[Point]:
    file = document.parse(_File)
    names = dict.fromkeys(name for result in file.results for name in result.configuration)
    provenance = fields.tuning_provenance([fields.parameter_name(name) for name in names])
    facts = {"name": file.metadata.device, "platform": file.metadata.platform}
    if isinstance(facts["name"], str) and facts["name"]:
        provenance["device"] = {key: value for key, value in facts.items() if value and isinstance(value, str)}
    if isinstance(file.metadata.compute_api, str):
        provenance["details"] = {"compute_api": file.metadata.compute_api}
    units = {item.name: item.unit for result in file.results for item in result.measurements}
    for name, unit in units.items():
        if name not in _TIME_NAMES and (unit or name in OBJECTIVES):
            provenance.setdefault("metrics", {}).update(fields.declare(name, unit or "", OBJECTIVES.get(name)))
    own, unit = file.metadata.ck_lite, file.metadata.timeunit or options.unit
    if own and own.format > EXTENSION_FORMAT:
        raise CkError("a later release of ck-lite wrote it; upgrade ck-lite")
    settings = fields.typed_rows([result.configuration for result in file.results])  # KTT can write them as text
    for result, params in zip(file.results, settings, strict=True):
        exported = own and result.ck_lite and _own_point(result.ck_lite, result.times, own.provenances)
        yield fields.dated(exported or _point(result, params, unit, provenance), result.timestamp, document)


def _own_point(own: _OwnResult, times: _Times, provenances: list[Provenance]) -> Point:
    if not 0 <= own.provenance < len(provenances):
        raise CkError(f"a result names provenance {own.provenance}, which the metadata lacks; export it again")
    point = own.point
    point["provenance"] = provenances[own.provenance]
    samples = {"time_ms": times.runtimes or [], **point["samples"]}
    point["samples"] = {name: values for name, values in samples.items() if values}
    return point


def _point(result: _Result, params: dict[str, Any], file_unit: str | None, provenance: Provenance) -> Point:
    status = STATUSES.get(result.invalidity.strip().lower())
    if status is None:
        raise CkError(
            f"{result.invalidity[:40]!r} is not a valid value of 'invalidity'{suggest(result.invalidity, STATUSES)}"
        )
    if status == "ok" and result.correctness == 0:
        return fields.unmeasured(UNNAMED_VARIANT, params, "wrong_result", "its correctness is 0", provenance)
    if status != "ok":
        return fields.unmeasured(UNNAMED_VARIANT, params, status, f"invalid: {result.invalidity}", provenance)
    time = _time_measurement(result)
    metrics = fields.numeric_metrics({item.name: item.value for item in result.measurements if item is not time})
    runtimes = result.times.runtimes or []
    if time or runtimes:
        own_unit = time.unit if time else None
        if not (unit := file_unit or own_unit):
            raise CkError("it states no unit of time; give one, as in --unit=ms")
        factor = fields.milliseconds_in(unit)
        runtimes = [runtime * factor for runtime in runtimes]
        if time:
            summary = check_shape(time.value, float) * fields.milliseconds_in(own_unit or unit)
            metrics = {"mean_time_ms" if runtimes else "time_ms": summary} | metrics
    return fields.measured(UNNAMED_VARIANT, params, runtimes, metrics, provenance)


def _time_measurement(result: _Result) -> _Measurement | None:
    """The objective can be something else, such as energy, so its name alone does not make it the time."""
    for item in result.measurements:
        is_timed_objective = item.name in result.objectives and (item.unit or "").casefold() in fields.MILLISECONDS
        if item.name in _TIME_NAMES or is_timed_objective:
            return item
    return None


IMPORTER = Importer(recognises, read)
