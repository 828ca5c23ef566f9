"""A point of ours as the files that CK would have written for it."""

from contextlib import suppress
from typing import Any

from ckrepo_modules.ck.conversion import CHOICES, FEATURES, MEASURED, PLATFORM, RUN, STATE
from ckrepo_modules.ck.flat import Series, flatten, series_of_document, unflatten, with_statistics
from ckrepo_modules.common.expressions import ExpressionError, evaluate
from ckrepo_modules.common.point import ORIGINAL, Point
from ckrepo_modules.experiment.storage.records import encode

_IDENTITY = ("features", "choices", "choices_order")
SUB_POINTS = "sub_points"


def ck_documents(point: Point, *, density: bool = True) -> dict[str, dict[str, Any]]:
    """Part ("0001", "features", "features_flat", "flat") -> content."""
    series = series_of(point)
    subpoint = original_of(point) or _subpoint(series)
    identity = {section: subpoint.get(section, {}) for section in _IDENTITY}
    return {
        "0001": subpoint,
        "features": identity | {SUB_POINTS: 1},
        "features_flat": flat_identity(point, series),
        "flat": with_statistics(series, density=density),
    }


def sub_points(point: Point) -> int:
    """How many subpoints CK would have kept of the adds that were pooled in it."""
    count = point["provenance"].get("details", {}).get(SUB_POINTS)
    return count if isinstance(count, int) else 1


def series_of(point: Point) -> Series:
    original = original_of(point)
    return series_of_document(original) if original else _series(point)


def flat_identity(point: Point, series: Series | None = None) -> dict[str, Any]:
    """The content of `features_flat.json` alone."""
    if original := original_of(point):
        return flatten({section: original.get(section, {}) for section in _IDENTITY})
    return _settings(series or _series(point))


def _settings(series: Series) -> dict[str, Any]:
    return {key: values[0] for key, values in series.items() if key.startswith((CHOICES, FEATURES))}


def ck_file_names(point_id: str) -> dict[str, str]:
    return {f"ckp-{point_id}.{part}.json": part for part in ("0001", "features", "features_flat", "flat")}


def ck_files(point: Point) -> dict[str, bytes]:
    """File name -> content."""
    documents = ck_documents(point)
    return {name: encode(documents[part]) for name, part in ck_file_names(point["point"]).items()}


def original_of(point: Point) -> dict[str, Any]:
    original: Any = point["provenance"].get("details", {}).get(ORIGINAL)
    repetitions = original.get("characteristics_list") if isinstance(original, dict) else None
    return original if isinstance(repetitions, list) and all(isinstance(one, dict) for one in repetitions) else {}


def _series(point: Point) -> Series:
    provenance, status = point["provenance"], point["status"]
    device, host = provenance.get("device", {}), provenance.get("host", {})
    samples = {name: [value] for name, value in point["metrics"].items()}
    samples |= {name: values for name, values in point["samples"].items() if values}
    count = len(samples.get("time_ms", ())) or max(map(len, samples.values()), default=1)
    fixed = flatten(point["params"], CHOICES[:-1]) | {
        CHOICES + "data_uoa": point.get("program"),
        CHOICES + "variant": point["variant"],
        CHOICES + "dataset_uoa": point.get("dataset"),
        **{f"{PLATFORM}device#{fact}": _text(device.get(fact)) for fact in ("name", "type", "driver")},
        PLATFORM + "cpu#name": _text(host.get("cpu")),
        PLATFORM + "machine": _text(host.get("machine")),
        RUN + "run_success": "yes" if status == "ok" else "no",
        STATE + "fail": "no" if status == "ok" else "yes",
        STATE + "fail_reason": point.get("message", ""),
        STATE + "status": status,
    }
    series: Series = {key: [value] * count for key, value in fixed.items() if value is not None}
    series |= {RUN + name: values for name, values in samples.items()}
    if "time_ms" in samples and "execution_time" not in samples:
        series[RUN + "execution_time"] = [time / 1000 for time in samples["time_ms"]]
    return series | _mapped_series(point, samples, count)


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _mapped_series(point: Point, samples: dict[str, list[float]], count: int) -> Series:
    """The program's `ck_keys`, worked out for each repetition."""
    fixed = {**point["metrics"], **point["params"], "variant": point["variant"], "status": point["status"]}
    varying = {name: values for name, values in samples.items() if len(values) == count}
    repetitions = [fixed | {name: values[index] for name, values in varying.items()} for index in range(count)]
    series = {}
    for key, expression in point["provenance"].get("ck_keys", {}).items():
        with suppress(ExpressionError):  # it names something that this point lacks
            values = [evaluate(expression, names) for names in repetitions]
            series[key] = [value if isinstance(value, int | float | None) else str(value) for value in values]
    return series


def _subpoint(series: Series) -> dict[str, Any]:
    firsts = unflatten(_settings(series))
    measured = {key.removeprefix(MEASURED): values for key, values in series.items() if key.startswith(MEASURED)}
    repetitions = [
        unflatten({key: values[index] for key, values in measured.items() if index < len(values)})
        for index in range(max(map(len, measured.values())))
    ]
    return {"features": {}, "choices": {}, **firsts, "choices_order": [], "characteristics_list": repetitions}
