"""Turns measurements into points, records them, and finds held points that make measuring needless."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Any, Self

from ckrepo import Entry, home, timer
from ckrepo.names import random_uid
from ckrepo.release import VERSION
from ckrepo.terminal import say
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.point import Point, Provenance, is_failure
from ckrepo_modules.common.statistics import noise
from ckrepo_modules.device.description import Device
from ckrepo_modules.engine.protocol import Measurement, Protocol
from ckrepo_modules.experiment.recorder import Recorder, add_tags, open_for_recording, timestamp_now
from ckrepo_modules.experiment.search import read_points
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.runner import runner_of, runs_on_gpu

_PROCESSES_FOR_AN_INTERVAL = 6
_CHECKS = 2  # raise it when inputs or checks change, so that no point is reused that might now fail


@dataclass(frozen=True)
class RecordFlags:
    """
    Args:
        record: The experiment that keeps each point as it finishes. What it already holds is not measured again.
        tags: Tags to add to that experiment.
        again: Measure anew what the experiment holds.
        retry_failed: Measure anew the points that it holds as failed.
    """

    record: str | None = None
    tags: list[str] | None = None
    again: bool = False
    retry_failed: bool = False


class Ledger:
    """The points of one run. Entering it fails at once if the experiment cannot be written.

    `swept` names the tunables that the run varies or sets by hand.
    """

    def __init__(self, action: str, flags: RecordFlags, swept: Iterable[str] = ()) -> None:
        self.action, self.flags, self.swept = action, flags, set(swept)
        self.run_id = random_uid()
        self.entry: Entry | None = None
        self._held: dict[str, list[Point]] = {}
        self._latest_sources: dict[tuple[Any, ...], str] = {}
        self._renewed: dict[tuple[Any, ...], str] = {}
        self._provenances: dict[str, Provenance] = {}
        self._recorder: Recorder | None = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        if self.flags.record is not None:
            with timer("record"):
                self.entry = open_for_recording(self.flags.record)
                if self.flags.tags:
                    add_tags(self.entry, self.flags.tags)
                for point in [] if self.flags.again else read_points(self.entry):
                    self._held.setdefault(point.get("key", ""), []).append(point)
                    if source := point["provenance"].get("source_hash"):
                        self._latest_sources[_variant_on_device(point)] = source
                self._recorder = self._exits.enter_context(Recorder(self.entry))
        return self

    def __exit__(self, *error: Any) -> None:
        self._exits.__exit__(*error)
        if self.entry and isinstance(error[1], KeyboardInterrupt):
            say(f"every finished point is kept in {self.entry.cid}; the same command resumes")

    def held(self, job: Job, protocol: Protocol, devices: Iterable[Device], *, in_full: bool = True) -> Point | None:
        """The newest point of this very job on one of these devices, if it can stand in for measuring it.

        Without `in_full` any number of samples will do, as in a search.
        """
        if not self._held:
            return None
        machines = {device.host["machine"]: device for device in devices}.values()
        matching = [point for device in machines for point in self._held.get(_key(job, protocol, device), ())]
        if not matching:
            return None
        newest = max(reversed(matching), key=lambda point: point["timestamp"])
        if self._renews(newest):
            return None
        if is_failure(newest["status"]):
            details = newest["provenance"].get("details", {})
            out_of_time = newest["status"] == "timeout" and (in_full or not details.get("cut_short"))
            stands = not self.flags.retry_failed and not (out_of_time and details.get("timeout", 0) < protocol.timeout)
        else:
            stands = newest["status"] == "skipped" or not in_full or _has_enough(newest, protocol)
        return newest | {"reused": True} if stands else None

    def _renews(self, point: Point) -> bool:
        """After an edit is undone, one point is measured anew: readers go by the source that was measured last."""
        scope = _variant_on_device(point)
        is_undone = self._latest_sources.get(scope) != point["provenance"].get("source_hash")
        return is_undone and self._renewed.setdefault(scope, point["key"]) == point["key"]

    def add(
        self, job: Job, measurement: Measurement, protocol: Protocol, details: dict[str, Any] | None = None
    ) -> Point:
        """Make the point, and record it if there is an experiment. `details` go into its provenance."""
        details = dict(details or {})
        if not measurement.complete:
            details["cut_short"] = True
        elif measurement.status == "timeout":
            details["timeout"] = protocol.timeout
        point = _point_of(job, measurement)
        point["key"] = _key(job, protocol, measurement.device)
        point["provenance"] = self._provenance(job, protocol, measurement.device, details)
        if self._recorder:
            self._recorder.add(point)
        return point

    def _provenance(self, job: Job, protocol: Protocol, device: Device, details: dict[str, Any]) -> Provenance:
        program, variant, dataset = job.program, job.variant, job.problem.dataset
        if dataset:
            details = details | {"dataset_checksum": dataset.checksum}
        if program.is_inline:
            details = details | {"inline": True}
        key = digest_of(variant.source_hash, variant.name, device.model, device.host, job.problem.seed, details)
        if key not in self._provenances:
            self._provenances[key] = {
                "origin": "measured",
                "run_id": self.run_id,
                "action": self.action,
                "version": VERSION,
                "device": device.record(),
                "host": device.host,
                "ran_on": "device" if runner_of(job).uses_opencl else "host",
                "source_hash": variant.source_hash,
                "seed": job.problem.seed,
                "cold_cache": protocol.cold_cache,
                "baseline": program.baseline or "",
                "tunables": list(variant.tune),
                "swept": [name for name in variant.tune if name in self.swept],
                "ck_keys": {flat_key: str(formula) for flat_key, formula in program.spec.ck_keys.items()},
                "details": details,
            }
        return self._provenances[key]


def _variant_on_device(point: Point) -> tuple[Any, ...]:
    device, host = point["provenance"].get("device", {}), point["provenance"].get("host", {})
    return point.get("program"), point["variant"], str(device.get("name")), str(host.get("machine"))


def _key(job: Job, protocol: Protocol, device: Device) -> str:
    problem = job.problem
    return digest_of(
        _CHECKS, job.program.name, job.variant.name, job.variant.source_hash, job.params, problem.key[1], problem.seed,
        device.model, device.host["machine"], protocol.cold_cache, device.toolchain or runner_of(job).toolchain(job),
    )  # fmt: skip


def _has_enough(point: Point, protocol: Protocol) -> bool:
    times, processes = point["samples"].get("time_ms", []), point.get("processes") or [0]
    if point["provenance"].get("details", {}).get("cut_short") or len(times) < (protocol.repetitions or 1):
        return False
    if protocol.max_noise is not None and (noise(times, point.get("processes")) or 0) > protocol.max_noise:
        return False
    # A larger sweep asks for more processes, which alone is no reason to measure its held part again.
    return len(set(processes)) >= min(protocol.processes, _PROCESSES_FOR_AN_INTERVAL)


def _point_of(job: Job, measurement: Measurement) -> Point:
    samples = dict(measurement.samples)
    metrics = {name: median(values) for name, values in samples.items()}
    if samples and min(samples["time_ms"]) > 0:
        for name, work in (("gflops", job.variant.flops), ("gbps", job.variant.bytes)):
            if work is not None:
                per_ms = job.amount(work) / 1e6
                samples[name] = [float(f"{per_ms / time:.7g}") for time in samples["time_ms"]]
                metrics[name] = per_ms / metrics["time_ms"]
    point: Point = {
        "timestamp": timestamp_now(),
        "program": job.program.name,
        "variant": job.variant.name,
        "params": job.params,
        "status": measurement.status,
        "verified": measurement.verified,
        "metrics": metrics | measurement.metrics,
        "samples": samples,
        "processes": measurement.processes,
        "timers": [row | {"seconds": round(row["seconds"], 6)} for row in measurement.timers],
    }
    if measurement.crowding and not runs_on_gpu(job):
        point["crowding"] = round(fmean(measurement.crowding), 2)
    if job.problem.dataset:
        point["dataset"] = job.problem.dataset.name
    if measurement.status != "ok":
        point["message"] = _without_paths(measurement.message, job)
        point["log"] = _without_paths(measurement.log, job)
    if measurement.status != "skipped":
        point["options"] = _without_paths(runner_of(job).options(job), job)
    return point


def _without_paths(text: str, job: Job) -> str:
    """Records get shared, and a path tells the user's name."""
    places = {
        f"{job.program.directory}/": "",
        str(home.cache_dir()): "<cache>",
        sys.prefix: "<python>",
        str(Path.home()): "~",
    }
    for path, stand_in in places.items():
        if len(path) > len("/usr"):
            text = text.replace(path, stand_in)
    return text
