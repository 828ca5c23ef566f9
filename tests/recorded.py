"""Experiments of made-up points, for the tests of what reads them."""

import random
from statistics import median

from ckrepo_modules.experiment.batches import add_points
from ckrepo_modules.experiment.destination import open_for_recording


def point(variant="a", time=1.0, *, status="ok", noise=0.005, count=12, processes=0, seed=0, source=None, **params):
    """`source` adds to the provenance. With `processes`, the samples are dealt out to that many."""
    generator = random.Random(f"{seed} {variant} {time} {params}")
    samples = [time * generator.lognormvariate(0, noise) for _ in range(count)]
    made = {"variant": variant, "params": params, "status": status, "provenance": {"origin": "added", **(source or {})}}
    made["metrics"] = {"time_ms": median(samples), "gflops": 8 / median(samples)} if time else {"time_ms": 0.0}
    made["samples"] = {"time_ms": samples}
    if processes:
        made["processes"] = [index * processes // count for index in range(count)]
    return made


def scored(value, *arguments, **keys):
    """A point with a metric `score`, whose direction no name tells."""
    made = point(*arguments, **keys)
    made["samples"]["score"] = [value * time / made["metrics"]["time_ms"] for time in made["samples"]["time_ms"]]
    made["metrics"]["score"] = value
    return made


def record(name, points):
    add_points(open_for_recording(name), list(points))


def on_device(name, kind="gpu", **more):
    return {"device": {"name": name, "type": kind, **more}}


def h100_or_cpu(name):
    return on_device(name, "gpu" if name == "H100" else "cpu")


def beside(device, variant="numpy", time=1.0, **params):
    """A point that ran on the host of a GPU called H100, or of a CPU."""
    source = h100_or_cpu(device) | {"ran_on": "host", "host": {"cpu": "Xeon"}}
    if device == "H100":
        source |= on_device("Xeon", "cpu", platform="host") | {"beside": source["device"]}
    return point(variant, time, source=source, **params)


def kernel_and_numpy(device, time, numpy_time):
    source = h100_or_cpu(device) | {"ran_on": "device", "host": {"cpu": "Xeon"}}
    return [
        one for n in (1, 2, 3) for one in (point("k", time, n=n, source=source), beside(device, time=numpy_time, n=n))
    ]
