"""Time `run program:transpose` beside a copy of the same bytes, CLBlast, and torch or numpy, on the same input.

"ours" is what `run` takes with no options. "copy" is the driver's clEnqueueCopyBuffer; on a CPU that leaves cores
idle, so program:ceilings' streaming copy is shown too. Half of the shapes are drawn at random.
Peers: `apt install libclblast1`; on NVIDIA GPUs `pip install torch`.
"""

from typing import Any

import numpy as np
import pyopencl as cl

import clblast
import side_by_side as bench
from ckrepo_modules.backends.opencl.devices import open_queue
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.lock import hold_hardware

SHAPES = {
    "gpu": [(4096, 4096), (8192, 8192), (8191, 8193), (5003, 7001)],
    "cpu": [(2000, 2000), (4096, 4096), (3001, 5003), (6000, 4000)],
}
SIDES = {"gpu": (4096, 12000), "cpu": (2000, 6000)}


def on_device(matrix: np.ndarray, device: Device, repetitions: int) -> dict[str, list[float]]:
    queue = open_queue(device)
    source, target = (cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=matrix) for _ in range(2))
    copies = [cl.enqueue_copy(queue, target, source) for _ in range(repetitions + 1)]
    queue.finish()
    times = {"copy": [(event.profile.end - event.profile.start) / 1e6 for event in copies[1:]]}
    if clblast.available():
        times["CLBlast"] = clblast.times_ms(queue, clblast.omatcopy(queue, *matrix.shape, source, target), repetitions)
        result = np.empty(matrix.shape[::-1], np.float32)
        cl.enqueue_copy(queue, result, target)
        assert np.array_equal(result[::97], matrix.T[::97]), "CLBlast's result is wrong"
    return times


def with_torch(matrix: np.ndarray, repetitions: int) -> list[float]:
    import torch

    source = torch.tensor(matrix, device="cuda")
    target = source.new_empty(matrix.shape[::-1])
    return bench.torch_times_ms(lambda: target.copy_(source.T), repetitions)


def measure(rows: int, cols: int, device: Device, repetitions: int) -> tuple[str, dict[str, list[float]]]:
    def run(program: str, **keys: Any) -> dict[str, Any]:
        [point] = bench.access("run", program, device=device.index, repetitions=repetitions, **keys)["points"]
        return point

    ours = run("transpose", rows=rows, cols=cols)
    matrix = bench.inputs_of("transpose", ours, device)["matrix"]
    times = {"ours": ours["samples"]["time_ms"]}
    with hold_hardware([device.slot]):
        times |= on_device(matrix, device, repetitions)
        if device.type == "gpu" and bench.has_cuda_torch():
            times["torch"] = with_torch(matrix, repetitions)
    if device.type == "cpu":
        times["numpy"] = run("transpose", rows=rows, cols=cols, variant="numpy")["samples"]["time_ms"]
        rates = run("ceilings", variant="copy", megabytes=matrix.nbytes >> 20)["samples"]["gbps"]
        times["streaming copy"] = [2e-6 * matrix.nbytes / gbps for gbps in rates]
    return ours["variant"], times


def main() -> None:
    options, device, draw = bench.start(__doc__)
    if not clblast.available():
        print("CLBlast is skipped: it is not installed")
    if device.type == "gpu" and not bench.has_cuda_torch():
        print("torch is skipped: it is not installed for this GPU")
    drawn = [[bench.log_uniform(draw, *SIDES[device.type]) for _ in range(2)] for _ in SHAPES[device.type]]
    table = bench.RatioTable("rows x cols", "variant", "GB/s")
    for rows, cols in [*SHAPES[device.type], *drawn]:
        rounds = [measure(rows, cols, device, options.repetitions) for _ in range(options.rounds)]
        best = bench.best_medians(times for _, times in rounds)
        table.add([f"{rows} x {cols}", rounds[0][0], f"{8e-6 * rows * cols / best['ours']:,.1f}"], best)
    table.summarise()


if __name__ == "__main__":
    main()
