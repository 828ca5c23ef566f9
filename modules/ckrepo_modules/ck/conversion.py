"""Turns the samples under CK's flat keys into a point of ours."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from ckrepo_modules.ck.flat import Series, is_number
from ckrepo_modules.common.point import STATUSES, UNNAMED_VARIANT, Point, Provenance, Status
from ckrepo_modules.common.statistics import middle

CHOICES, FEATURES, MEASURED, STATE = "##choices#", "##features#", "##characteristics#", "##pipeline_state#"
RUN = MEASURED + "run#"
PLATFORM = FEATURES + "platform#"
_PROGRAM = (CHOICES + "data_uoa", CHOICES + "program")
_VARIANT = (CHOICES + "variant", FEATURES + "variant", CHOICES + "cmd_key")
_DATASET = (CHOICES + "dataset_uoa",)
_TIME = (RUN + "execution_time", MEASURED + "execution_time")
_LOGS = (RUN + "stdout", RUN + "stderr")
_OPENCL = RUN + "run_time_state#CL_"
_DEVICE_FACTS = {
    "name": (PLATFORM + "device#name", _OPENCL + "DEVICE_NAME", FEATURES + "gpgpu@0#gpgpu#name", PLATFORM + "cpu#name"),
    "type": (PLATFORM + "device#type",),
    "driver": (PLATFORM + "device#driver", _OPENCL + "DRIVER_VERSION"),
}
_NO_COLUMN = frozenset({*_PROGRAM, *_VARIANT[:2], *_DATASET, *_LOGS, CHOICES + "module_uoa"})
_MACHINE = (PLATFORM, FEATURES + "platform.", FEATURES + "gpgpu@")  # hundreds of facts, which get no columns
# Features that CK's own pipeline notes about the surroundings. They do not tell one case from another.
_SURROUNDINGS = tuple(
    FEATURES + name for name in ("compiler_version", "dataset#", "statistical_", "number_of_selected")
)
_MOST_PARTS = 8  # a column that would need more is named by its whole key
_WHOLE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})")
_PRINTED = re.compile(r"\s*[-+]?(\d{1,17}(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?\s*")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,17})\.\d{1,17}")


def column_names(keys: Iterable[str]) -> dict[str, str]:
    """Flat key -> the shortest end of it that no other key shares. A less deeply nested key has first claim."""
    waiting = {
        key: re.split("[#@]", key[2:])
        for key in dict.fromkeys(keys)
        if key.startswith((CHOICES, FEATURES, MEASURED)) and key not in _NO_COLUMN and not key.startswith(_MACHINE)
    }
    names: dict[str, str] = {}
    length = 0
    while waiting:
        length += 1
        taken, claims = set(names.values()), defaultdict(list)
        for key, parts in waiting.items():
            if length > min(len(parts), _MOST_PARTS):
                claims[key].append(key)
            elif not parts[-length].isdecimal():  # a bare index names nothing
                claims["_".join(parts[-length:])].append(key)
        for name, rivals in claims.items():
            first, *others = sorted(rivals, key=lambda key: len(waiting[key]))
            if name not in taken and not (others and len(waiting[others[0]]) == len(waiting[first])):
                names[first] = name
                del waiting[first]
    return names


def point_of_series(series: Series, names: dict[str, str]) -> Point:
    """Choices become swept tunables, features parameters, and numeric characteristics metrics. The rest are labels."""
    params, samples, labels, choices = {}, {}, {}, []
    for key, values in series.items():
        if (name := names.get(key)) is None:
            continue
        if key.startswith(MEASURED) and (numbers := _numbers(name, values)):
            samples[name] = numbers
        elif key.startswith((MEASURED, *_SURROUNDINGS)):
            labels[name] = values[0] if not isinstance(values[0], list | dict) else str(values[0])
        else:
            params[name] = _typed(values[0]) if isinstance(values[0], str) else values[0]
            choices += [name] * key.startswith(CHOICES)
    seconds = next((series[key] for key in _TIME if key in series), [])
    if "time_ms" not in samples and (times := [1000 * one for one in _numbers("seconds", seconds) if one > 0]):
        samples["time_ms"] = times
    provenance: Provenance = {"tunables": choices, "swept": choices, "details": {"labels": labels}}
    if device := {fact: value for fact, keys in _DEVICE_FACTS.items() if (value := _first_text(series, keys))}:
        provenance["device"] = device
    if machine := _first_text(series, [PLATFORM + "machine"]):
        provenance["host"] = {"machine": machine}
    point: Point = {
        "variant": _first_text(series, [*_VARIANT, *_PROGRAM]) or UNNAMED_VARIANT,
        "params": params,
        "status": _status(series),
        "verified": False,
        "metrics": {name: _summary(name, values) for name, values in samples.items()},
        "samples": samples,
        "provenance": provenance,
    }
    texts: Any = {"program": _first_text(series, _PROGRAM), "dataset": _first_text(series, _DATASET)}
    if point["status"] != "ok":
        reason = _first_text(series, [STATE + "fail_reason", RUN + "fail_reason"])
        reason = reason or ("its own check failed: match is 0" if _mismatch(series) else "CK recorded a failure")
        texts |= {"message": " ".join(reason.split()), "log": "".join(_first_text(series, [key]) for key in _LOGS)}
    point.update({key: text for key, text in texts.items() if text})  # type: ignore[typeddict-item]
    return point


def _numbers(name: str, values: list[Any]) -> list[float]:
    """Scripts often record a number as the text that a program printed."""
    texts_count = "version" not in name.lower()
    return [
        float(value) if isinstance(value, str) else value
        for value in values
        if is_number(value) or (texts_count and isinstance(value, str) and _PRINTED.fullmatch(value))
    ]


@lru_cache(maxsize=4096)
def _typed(text: str) -> Any:
    """CK holds the same choice as 8 in one point and as "8" in the next."""
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) and repr(float(text)) == text else text  # version 1.10 is not 1.1


def _summary(name: str, values: list[float]) -> float:
    # A point matches only if every repetition did.
    return min(values) if name == "match" or values.count(values[0]) == len(values) else middle(values)


def _first_text(series: Series, keys: Iterable[str]) -> str:
    return next((str(value) for key in keys for value in series.get(key, ()) if value not in ("", None)), "")


def _mismatch(series: Series) -> bool:
    """Programs that check their own result report `match`."""
    checks = (values for key, values in series.items() if key.endswith("#match") and key.startswith(MEASURED))
    return any(value in (0, "0", "no", "false") for values in checks for value in values)


def _status(series: Series) -> Status:
    def says(key: str, *words: Any) -> bool:
        return any(value in words for value in series.get(key, ()))

    if stated := [status for status in STATUSES if says(STATE + "status", status)]:
        return stated[0]
    if says(MEASURED + "compile#compilation_success", "no", False):
        return "build_failed"
    if says(RUN + "output_check_failed", "yes", True) or _mismatch(series):
        return "wrong_result"
    unsuccessful = says(RUN + "run_success", "no", False) or says(MEASURED + "run_success", "no", False)
    if not unsuccessful and not says(STATE + "fail", "yes", True):
        return "ok"
    reason = _first_text(series, [STATE + "fail_reason", RUN + "fail_reason"]).lower()
    return "timeout" if "timed out" in reason or "timeout" in reason else "crashed"
