"""Turns a measurement into a point. The rates that follow from the time are worked out here."""

from statistics import fmean, median

from ckrepo_modules.common.point import Point
from ckrepo_modules.common.privacy import recorded_params
from ckrepo_modules.engine.privacy import scrubbed, scrubbed_timers
from ckrepo_modules.engine.protocol import Measurement
from ckrepo_modules.experiment.order import timestamp_now
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.runner import has_setup, runner_of, runs_on_gpu


def point_of(job: Job, measurement: Measurement) -> Point:
    samples = dict(measurement.samples)
    metrics = {name: median(values) for name, values in samples.items()}
    if samples and has_setup(job.program):
        metrics.setdefault("setup_ms", 0.0)
    if "throttled" in samples:
        metrics["throttled"] = max(samples["throttled"])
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
        "params": recorded_params(job.params),
        "status": measurement.status,
        "verified": measurement.verified,
        "metrics": metrics | measurement.metrics,
        "samples": samples,
        "processes": measurement.processes,
        "timers": [row | {"seconds": round(row["seconds"], 6)} for row in scrubbed_timers(measurement.timers, job)],
    }
    if measurement.crowding and not runs_on_gpu(job):
        point["crowding"] = round(fmean(measurement.crowding), 2)
    if job.problem.dataset:
        point["dataset"] = job.problem.dataset.name
    if measurement.checks:
        point["checks"] = measurement.checks
    if measurement.message:
        point["message"] = scrubbed(measurement.message, job)
    if measurement.status != "ok":
        point["log"] = scrubbed(measurement.log, job)
    if measurement.status != "skipped":
        point["options"] = scrubbed(runner_of(job).options(job), job)
    return point
