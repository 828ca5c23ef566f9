"""Time `run program:spmv` beside cuSPARSE on a GPU or SciPy on a CPU, on the same matrices and vectors.

"ours" is what `run` takes with no options, all launches counted. cuSPARSE is the faster of its two CSR algorithms,
and must meet the same tolerance. Neither its analysis of the matrix nor ours is timed. Where ours is `by_column`,
which works on a rearranged copy, a second table has `balanced`, which reads the CSR arrays as cuSPARSE does.
Each matrix has ten million entries or more, and half of them are drawn at random.
Peer: `pip install torch`, which brings cuSPARSE.
"""

import random
from statistics import median
from typing import Any

import numpy as np

import cusparse
import side_by_side as bench
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.lock import hold_hardware
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.expected import expected_outputs

Matrix = tuple[str, dict[str, Any]]

DTYPES = ["float32", "float64"]
AS_IS = "ours on CSR as it is"
FIXED: list[Matrix] = [
    ("stencil", {"rows": 2_000_000, "points": 7}),
    ("banded", {"rows": 1_000_000, "half_width": 8}),
    ("random", {"rows": 1_000_000, "density": 1.6e-5}),
    ("power-law", {"rows": 1_000_000, "per_row": 12, "exponent": 2.2}),
]


def drawn_matrices(draw: random.Random) -> list[Matrix]:
    def rows_for(per_row: int) -> int:
        return bench.log_uniform(draw, 1.2e7, 2.5e7) // per_row

    points, half_width = draw.choice([5, 7, 9, 19, 27]), bench.log_uniform(draw, 2, 64)
    uniform, skewed = bench.log_uniform(draw, 4, 128), bench.log_uniform(draw, 4, 48)
    rows = rows_for(uniform)
    return [
        ("stencil", {"rows": rows_for(points), "points": points}),
        ("banded", {"rows": rows_for(2 * half_width + 1), "half_width": half_width}),
        ("random", {"rows": rows, "density": float(f"{uniform / rows:.2g}")}),
        ("power-law", {"rows": rows_for(skewed), "per_row": skewed, "exponent": round(draw.uniform(2.1, 3), 1)}),
    ]


def with_cusparse(data: JobData, device: Device, repetitions: int) -> list[float]:
    import torch

    expected = expected_outputs(data)["y"]
    arrays = [data[name] for name in ("indptr", "indices", "values", "x")]
    timings = []
    with hold_hardware([device.slot]):
        tensors = [torch.tensor(array, device="cuda") for array in arrays]
        for name, algorithm in cusparse.ALGORITHMS.items():
            y = tensors[-1].new_zeros(len(expected.values))
            timings.append(bench.torch_times_ms(cusparse.spmv(*tensors, y, algorithm), repetitions))
            assert (np.abs(y.cpu().numpy() - expected.values) <= expected.atol).all(), f"{name} is wrong"
    return min(timings, key=median)


def measure(matrix: Matrix, device: Device, repetitions: int) -> list[tuple[Any, dict[str, list[float]]]]:
    """For each dtype: our point, and everyone's times."""
    keys = {"dataset": matrix[0], **matrix[1], "dtype": DTYPES, "device": device.index, "repetitions": repetitions}
    ours = bench.access("run", "spmv", **keys)["points"]
    if device.type == "cpu":
        theirs = bench.access("run", "spmv", variant="scipy", **keys)["points"]
        peers = [{"SciPy": point["samples"]["time_ms"]} for point in theirs]
    elif bench.has_cuda_torch():
        inputs = (bench.inputs_of("spmv", point, device) for point in ours)
        peers = [{"cuSPARSE": with_cusparse(data, device, repetitions)} for data in inputs]
    else:
        peers = [{} for _ in ours]
    for point, peer in zip(ours, peers, strict=True):
        as_is = point
        if point["variant"] == "by_column":
            [as_is] = bench.access("run", "spmv", **keys | {"variant": "balanced", "dtype": point["params"]["dtype"]})[
                "points"
            ]
        peer |= {"ours": point["samples"]["time_ms"], AS_IS: as_is["samples"]["time_ms"]}
    return list(zip(ours, peers, strict=True))


def main() -> None:
    options, device, draw = bench.start(__doc__)
    if device.type == "gpu" and not bench.has_cuda_torch():
        print("cuSPARSE is skipped: torch is not installed for this GPU")
    table = bench.RatioTable("matrix", "entries", "dtype", "variant", "GB/s")
    as_is = []
    for matrix in [*FIXED, *drawn_matrices(draw)]:
        title = " ".join([matrix[0], *(f"{name}={value}" for name, value in matrix[1].items())])
        measured = [measure(matrix, device, options.repetitions) for _ in range(options.rounds)]
        for dtype, *rounds in zip(DTYPES, *measured, strict=True):
            best, point = bench.best_medians(times for _, times in rounds), rounds[0][0]
            gflops, gbps = (point["metrics"][rate] * point["metrics"]["time_ms"] for rate in ("gflops", "gbps"))
            unarranged = best.pop(AS_IS)
            as_is.append(([title, dtype], best | {"ours": unarranged}))
            table.add([title, f"{gflops / 2:.0f} M", dtype, point["variant"], f"{gbps / best['ours']:,.1f}"], best)
    table.summarise()
    if device.type == "gpu":
        table = bench.RatioTable("matrix, on CSR as it is", "dtype")
        for cells, times in as_is:
            table.add(cells, times)
        table.summarise()


if __name__ == "__main__":
    main()
