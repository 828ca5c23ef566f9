"""Time `run program:sgemm` beside cuBLAS, OpenBLAS and CLBlast, on the same inputs, with each one's error.

"ours" is what `run` takes with no options, all passes counted. Device work is timed by events, with the
repetitions queued ahead. Half of the 20 shapes are drawn at random.
"""

# ruff: noqa: E402
import math
import os
import random
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any, NamedTuple

# Read when numpy loads, here and in the workers; they hold OpenBLAS to a slower kernel.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.pop(variable, None)

import numpy as np
import pyopencl as cl

import clblast
from ckrepo_modules.backends.opencl.devices import open_queue
from ckrepo_modules.device.description import Device
from ckrepo_modules.program.data.expected import expected_outputs
from side_by_side import RatioTable, access, has_cuda_torch, inputs_of, log_uniform, start, torch_times_ms

Shape = tuple[int, ...]

SQUARES = {"gpu": [4096, 8192], "cpu": [2048]}
SIDES = {"gpu": (500, 6000), "cpu": (200, 3000)}


class Result(NamedTuple):
    time_ms: float
    error: float


def shapes_between(low: int, high: int, draw: random.Random) -> list[Shape]:
    """Every corner of the range, two odd shapes, and ten drawn ones."""
    corners = [(m, n, k) for m in (low, high) for n in (low, high) for k in (low, high)]
    drawn = [tuple(log_uniform(draw, low, high) for _ in "mnk") for _ in range(10)]
    return [*corners, (1000, 1023, 517), (2999, 1201, 2503), *drawn]


class Case:
    """One shape. `ours` goes first, and the peers then get the arrays that it used."""

    def __init__(self, shape: Shape, device: Device, repetitions: int) -> None:
        self.shape, self.device, self.repetitions = shape, device, repetitions

    def run(self, **keys: Any) -> Result:
        keys |= dict(zip("mnk", self.shape, strict=True), device=self.device.index, repetitions=self.repetitions)
        [self.point] = access("run", "sgemm", **keys)["points"]
        return Result(self.point["metrics"]["time_ms"], self.point["metrics"]["rel_error"])

    def ours(self) -> Result:
        result = self.run()
        self.variant, self.data = self.point["variant"], inputs_of("sgemm", self.point, self.device)
        return result

    def cublas(self) -> Result:
        import torch

        torch.backends.cuda.matmul.allow_tf32 = False
        a, b = (torch.tensor(self.data[name], device="cuda") for name in "ab")
        c = a @ b.T
        return self.judged(torch_times_ms(lambda: torch.mm(a, b.T, out=c), self.repetitions), c.cpu().numpy())

    def clblast(self) -> Result:
        queue, c = open_queue(self.device), np.zeros(self.shape[:2], np.float32)
        arrays = self.data["a"], self.data["b"], c
        buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values) for values in arrays]
        repetitions = self.repetitions if self.device.type == "gpu" else 1  # seconds each on a CPU
        times_ms = clblast.times_ms(queue, clblast.sgemm_nt(queue, *self.shape, *buffers), repetitions)
        cl.enqueue_copy(queue, c, buffers[2])
        return self.judged(times_ms, c)

    def judged(self, times_ms: list[float], c: np.ndarray) -> Result:
        exact = expected_outputs(self.data)["c"].values
        return Result(median(times_ms), float(np.linalg.norm(c - exact) / np.linalg.norm(exact)))


def contenders(device: Device) -> dict[str, Callable[[Case], Result]]:
    wanted: dict[str, Callable[[Case], Result] | None] = {"ours": Case.ours}
    if device.type == "gpu":
        wanted["tiled"] = lambda case: case.run(variant="tiled")
        wanted["cuBLAS"] = Case.cublas if device.facts["compute_capability"] and has_cuda_torch() else None
    else:
        wanted["numpy"] = lambda case: case.run(variant="blas")
        print(*describe_blas(), sep="\n")
    wanted["CLBlast"] = Case.clblast if clblast.available() else None
    for name in (name for name, measure in wanted.items() if not measure):
        print(f"{name} is absent, and skipped")
    return {name: measure for name, measure in wanted.items() if measure}


def describe_blas() -> Iterator[str]:
    from threadpoolctl import threadpool_info

    for pool in threadpool_info():
        if pool["user_api"] == "blas":
            kernel = pool.get("architecture", "its own")
            yield f"numpy: {pool['internal_api']} {pool['version']}, {kernel} kernel, {pool['num_threads']} threads"


def main() -> None:
    options, device, draw = start(__doc__)
    measures = contenders(device)
    for shapes in ([(n, n, n) for n in SQUARES[device.type]], shapes_between(*SIDES[device.type], draw)):
        table = RatioTable("m x n x k", "variant", *(f"{name}: GFLOP/s (error)" for name in measures))
        for shape in shapes:
            case = Case(shape, device, options.repetitions)
            rounds = [{name: measure(case) for name, measure in measures.items()} for _ in range(options.rounds)]
            best = {name: min(results[name] for results in rounds) for name in measures}
            cells = [f"{2e-6 * math.prod(shape) / time_ms:,.0f} ({error:.1e})" for time_ms, error in best.values()]
            times_ms = {name: result.time_ms for name, result in best.items()}
            table.add([" x ".join(map(str, shape)), case.variant, *cells], times_ms)
        table.summarise()


if __name__ == "__main__":
    main()
