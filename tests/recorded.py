"""Experiments of made-up points, for the tests of what reads them."""

import random
from statistics import median

from ckrepo_modules.experiment.recording import add_points, open_for_recording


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


def record(name, points):
    add_points(open_for_recording(name), list(points))


def on_device(name, kind="gpu", **more):
    return {"device": {"name": name, "type": kind, **more}}
