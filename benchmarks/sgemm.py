"""Time `run program:sgemm` beside cuBLAS, OpenBLAS and CLBlast, on the same inputs, with each one's error.

"ours" is what `run` takes with no options, all passes counted. Device work is timed by events, with the
repetitions queued ahead. Half of the 20 shapes are drawn at random.
"""

# ruff: noqa: E402
import argparse
import math
import os
import random
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

# Read when numpy loads, here and in the workers; they hold OpenBLAS to a slower kernel.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.pop(variable, None)

import numpy as np
import pyopencl as cl

import ckrepo
import clblast
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.opencl import open_queue
from ckrepo_modules.device.selection import choose_devices
from ckrepo_modules.program.data.arrays import JobData, Store
from ckrepo_modules.program.data.expected import expected_outputs
from ckrepo_modules.program.description.loading import load_program
from ckrepo_modules.program.description.model import Job, Problem

Shape = tuple[int, int, int]

SQUARES = {"gpu": [4096, 8192], "cpu": [2048]}
SIDES = {"gpu": (500, 6000), "cpu": (200, 3000)}


class Result(NamedTuple):
    time_ms: float
    error: float
    variant: str = ""


def shapes_between(low: int, high: int, draw: random.Random) -> list[Shape]:
    """Every corner of the range, two odd shapes, and ten whose sides are log-uniform."""
    corners = [(m, n, k) for m in (low, high) for n in (low, high) for k in (low, high)]
    drawn = [tuple(round(low * (high / low) ** draw.random()) for _ in "mnk") for _ in range(10)]
    return [*corners, (1000, 1023, 517), (2999, 1201, 2503), *drawn]


def access(action: str, **keys: Any) -> dict[str, Any]:
    result = ckrepo.access({"action": action, "module_uoa": "program", "data_uoa": "sgemm", **keys})
    if result["return"]:
        raise SystemExit(result["error"])
    return result


class Case:
    """One shape, with the arrays that `run` itself uses."""

    def __init__(self, shape: Shape, device: Device, repetitions: int) -> None:
        self.shape, self.device, self.repetitions = shape, device, repetitions
        self.params = dict(zip("mnk", shape, strict=True), inputs="normal")
        program = load_program(Path(access("find")["path"]), "sgemm")
        self.data = JobData(Job(program, program.variant("blas"), Problem(self.params), {}, device), Store())

    def judged(self, times_ms: list[float], c: np.ndarray) -> Result:
        exact = expected_outputs(self.data)["c"].values
        return Result(median(times_ms), float(np.linalg.norm(c - exact) / np.linalg.norm(exact)))

    def run(self, **keys: Any) -> Result:
        [point] = access("run", device=self.device.index, repetitions=self.repetitions, **self.params, **keys)["points"]
        return Result(point["metrics"]["time_ms"], point["metrics"]["rel_error"], point["variant"])

    def cublas(self) -> Result:
        import torch

        torch.backends.cuda.matmul.allow_tf32 = False
        a, b = (torch.tensor(self.data[name], device="cuda") for name in "ab")
        c = a @ b.T
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(self.repetitions)]
        torch.cuda._sleep(10_000_000)  # cycles; holds the stream while Python fills it
        for start, end in events:
            start.record()
            torch.mm(a, b.T, out=c)
            end.record()
        torch.cuda.synchronize()
        return self.judged([start.elapsed_time(end) for start, end in events], c.cpu().numpy())

    def clblast(self) -> Result:
        queue, c = open_queue(self.device.index), np.zeros(self.shape[:2], np.float32)
        buffers = [
            cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
            for values in (self.data["a"], self.data["b"], c)
        ]
        repetitions = self.repetitions if self.device.type == "gpu" else 2  # seconds each on a CPU
        times_ms = clblast.times_ms(queue, clblast.sgemm_nt(queue, *self.shape, *buffers), repetitions)
        cl.enqueue_copy(queue, c, buffers[2])
        return self.judged(times_ms, c)


def contenders(device: Device, skipped: list[str]) -> dict[str, Callable[[Case], Result]]:
    wanted: dict[str, Callable[[Case], Result] | None] = {"ours": Case.run}
    if device.type == "gpu":
        wanted["tiled"] = lambda case: case.run(variant="tiled")
        wanted["cuBLAS"] = Case.cublas if device.facts["compute_capability"] and has_cuda_torch() else None
    else:
        wanted["numpy"] = lambda case: case.run(variant="blas")
        print(*describe_blas(), sep="\n")
    wanted["CLBlast"] = Case.clblast if clblast.available() else None
    for name in wanted:
        if not wanted[name] or name in skipped:
            print(f"{name} is skipped" + ("" if wanted[name] else ": it is not installed"))
    return {name: measure for name, measure in wanted.items() if measure and name not in skipped}


def has_cuda_torch() -> bool:
    return bool(find_spec("torch")) and __import__("torch").cuda.is_available()


def describe_blas() -> Iterator[str]:
    from threadpoolctl import threadpool_info

    for pool in threadpool_info():
        if pool["user_api"] == "blas":
            kernel = pool.get("architecture", "its own")
            yield f"numpy: {pool['internal_api']} {pool['version']}, {kernel} kernel, {pool['num_threads']} threads"


def compare(cases: Iterator[Case], measures: dict[str, Callable[[Case], Result]], rounds: int) -> None:
    pairs = [
        (own, peer)
        for own in ("ours", "tiled")
        for peer in ("cuBLAS", "numpy", "CLBlast")
        if {own, peer} <= {*measures}
    ]
    ratios: dict[tuple[str, str], list[float]] = {pair: [] for pair in pairs}
    headings = [f"{name} GFLOP/s (error)" for name in measures] + [f"{own}/{peer}" for own, peer in pairs]
    print("\n| m x n x k | variant |", " | ".join(headings), "|\n" + "|---" * (2 + len(headings)) + "|")
    for case in cases:
        taken = [{name: measure(case) for name, measure in measures.items()} for _ in range(rounds)]
        best = {name: min(results[name] for results in taken) for name in measures}
        for own, peer in pairs:
            ratios[own, peer].append(best[peer].time_ms / best[own].time_ms)
        cells = [f"{2e-6 * math.prod(case.shape) / time_ms:,.0f} ({error:.1e})" for time_ms, error, _ in best.values()]
        cells += [f"{values[-1]:.2f}" for values in ratios.values()]
        print("|", " | ".join([" x ".join(map(str, case.shape)), best["ours"].variant, *cells]), "|", flush=True)
    for (own, peer), values in ratios.items():
        print(f"{own}/{peer}: geometric mean {geometric_mean(values):.2f}, least {min(values):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="as for `run`")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the random shapes")
    parser.add_argument("--repetitions", type=int, default=15)
    parser.add_argument("--rounds", type=int, default=1, help="take each one's best median of this many, in turns")
    parser.add_argument("--skip", nargs="*", default=[], choices=["tiled", "cuBLAS", "numpy", "CLBlast"])
    parser.add_argument("--only", choices=["squares", "shapes"])
    options = parser.parse_args()

    [device] = choose_devices([options.device] if options.device else [])
    print(f"{device.name} ({device.facts['platform']} {device.facts['driver']}), seed {options.seed}")
    measures = contenders(device, options.skip)
    groups = {
        "squares": [(n, n, n) for n in SQUARES[device.type]],
        "shapes": shapes_between(*SIDES[device.type], random.Random(options.seed)),
    }
    for name, shapes in groups.items():
        if options.only in (None, name):
            compare((Case(shape, device, options.repetitions) for shape in shapes), measures, options.rounds)


if __name__ == "__main__":
    main()
