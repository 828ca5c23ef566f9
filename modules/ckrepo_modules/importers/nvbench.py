"""nvbench's `--json` and `--jsonbin` files."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from ckrepo import CkError
from ckrepo_modules.common.point import Point, Provenance, Status
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document

_COLD, _ON_HOST, _BATCH = "nv/cold/time/gpu", "nv/cpu_only/time/cpu", "nv/batch/time/gpu"
_RATES = {"bw/global/bytes_per_second": ("gbps", 1e-9), "bw/item_rate": ("items_per_second", 1.0)}
_OTHER_TIMES = {f"{_BATCH}/mean": "batch_time_ms", "nv/cold/time/cpu/mean": "cpu_time_ms"}
_SAMPLES_FILE = re.compile(r"([^/\\]+-bin)[/\\](\d+\.bin)$")  # older versions wrote the whole path
_MOST_SAMPLES = 1_000_000
_TYPES: dict[str, Any] = {"int64": int, "float64": float, "string": str}


class _Value(Struct):
    name: str
    type: str
    value: str | int | float


class _Summary(Struct):
    tag: str
    data: list[_Value] | None = None


class _State(Struct):
    is_skipped: bool
    device: int | None = None
    axis_values: list[_Value] | None = None  # an empty list is written as null
    summaries: list[_Summary] | None = None
    skip_reason: str = ""


class _Benchmark(Struct):
    name: str
    states: list[_State] | None = None


class _Device(Struct):
    id: int
    name: str
    number_of_sms: int | None = None


class _File(Struct):
    benchmarks: list[_Benchmark]
    devices: list[_Device] | None = None


def recognises(document: Document) -> bool:
    return document.has_keys("benchmarks", "states", "axis_values")


def read(document: Document, options: ImportOptions) -> Iterator[Point]:
    if not document.has_keys("meta"):
        raise CkError("it has no `meta`, so it is older than version 1.0 of nvbench's format; run a newer nvbench")
    file = document.parse(_File)
    devices = {device.id: device for device in file.devices or ()}
    states = [(benchmark.name, state) for benchmark in file.benchmarks for state in benchmark.states or ()]
    used = Counter(devices[one].name for one in {state.device for _, state in states} if one in devices)
    cases = []
    for name, state in states:
        params = _values(state.axis_values)
        params |= {"device_id": state.device} if max(used.values(), default=0) > 1 else {}  # two of one model
        cases.append((name, {"params": fields.parameters(params), "device": state.device}))
    for (_, state), (variant, case) in zip(states, fields.numbered(cases), strict=True):
        yield _point(variant, case["params"], state, devices.get(case["device"]), document)


def _values(values: list[_Value] | None) -> dict[str, Any]:
    """Numbers are written as text."""
    typed = {}
    for one in values or ():
        try:
            typed[one.name] = _TYPES[one.type](one.value)
        except (KeyError, ValueError, OverflowError):
            raise CkError(
                f"{one.name[:40]!r} is {str(one.value)[:40]!r}, which is not a valid {one.type[:40]}"
            ) from None
    return typed


def _point(variant: str, params: dict[str, Any], state: _State, device: _Device | None, document: Document) -> Point:
    summaries = {summary.tag: _values(summary.data) for summary in state.summaries or ()}
    numbers = {tag: own["value"] for tag, own in summaries.items() if isinstance(own.get("value"), int | float)}
    timer = next((one for one in (_COLD, _ON_HOST, _BATCH) if f"{one}/mean" in numbers), None)
    provenance: Provenance = {}
    if device and timer != _ON_HOST:
        units = {"compute_units": device.number_of_sms} if device.number_of_sms else {}
        provenance["device"] = {"name": device.name, "type": "gpu", **units}
    if state.is_skipped or not timer:
        status: Status = "launch_failed" if state.skip_reason.startswith("Unexpected error") else "skipped"
        return fields.unmeasured(variant, params, status, state.skip_reason or "nvbench gives no time", provenance)
    measure, mean = timer.partition("/time/")[0], 1e3 * numbers[f"{timer}/mean"]
    times = _samples(summaries.get(f"nv/json/bin:{measure}/sample_times", {}), document)
    metrics = {name: 1e3 * numbers[tag] for tag, name in _OTHER_TIMES.items() if tag in numbers}
    metrics |= {"mean_time_ms": mean} | ({} if times else {"time_ms": 1e3 * numbers.get(f"{timer}/median", mean / 1e3)})
    if (noise := numbers.get(f"{timer}/stdev/relative")) is not None:
        metrics["stddev_time_ms"] = noise * mean
    point = fields.measured(variant, params, times, metrics, provenance)
    for tag, (name, factor) in _RATES.items():
        if (rate := numbers.get(f"{measure}/{tag}")) and point["metrics"]["time_ms"] > 0:
            point["metrics"][name] = rate * factor * mean / point["metrics"]["time_ms"]  # nvbench's is from the mean
    return point


def _samples(summary: dict[str, Any], document: Document) -> list[float]:
    """Little-endian float32 seconds, in a folder beside the file. Nothing else is read, whatever the file names."""
    if not summary:
        return []
    found, count = _SAMPLES_FILE.search(str(summary.get("filename"))), summary.get("size")
    if found and document.directory and isinstance(count, int) and 0 < count <= _MOST_SAMPLES:
        with suppress(OSError, ValueError):
            file = document.directory / found[1] / found[2]
            if file.is_file() and file.stat().st_size == 4 * count:
                return [float(f"{1e3 * time:.7g}") for time in struct.unpack(f"<{count}f", file.read_bytes())]
    document.warn(f"samples that are missing from its -bin folder, damaged or over {_MOST_SAMPLES:,} are left out")
    return []


IMPORTER = Importer(recognises, read)
