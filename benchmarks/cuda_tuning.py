"""Verified configurations of a CUDA convolution a second, beside Kernel Tuner (`pip install kernel_tuner==1.5.0`).

    python benchmarks/cuda_tuning.py [--peer-seconds=100]

Both tools get the same call of `tune_kernel`, in a new process with empty caches, the driver's too, and are charged
for that call alone. They check each configuration against the same answer, and time it seven times. Kernel Tuner takes
minutes; with --peer-seconds it tries the configurations in random order for that long.
"""

import argparse
import json
import tempfile
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ckrepo.terminal import format_table
from tuning_throughput import cold, output_of

SIDE, FILTER = 4096, 15
SPACE = {
    "block_size_x": [16, 32, 64],
    "block_size_y": [4, 8, 16],
    "tile_size_x": [1, 2, 3, 4],
    "tile_size_y": [1, 2, 4, 8],
    "padding": [0, 2],
    "SIDE": [SIDE],
    "FILTER": [FILTER],
}
FITS = f"(block_size_x * tile_size_x + {FILTER + 1}) * (block_size_y * tile_size_y + {FILTER - 1}) * 4 <= 49152"


def make_arrays(file):
    from scipy.signal import fftconvolve

    rng = np.random.default_rng(0)
    image, weights = (rng.standard_normal((side, side), np.float32) for side in (SIDE + FILTER - 1, FILTER))
    answer = fftconvolve(image.astype(float), weights[::-1, ::-1].astype(float), "valid").astype(np.float32)
    np.savez(file, image=image, weights=weights, answer=answer)


def tune(tool, file, seconds):
    arrays, tune_kernel = dict(np.load(file)), import_module(tool).tune_kernel
    search = {"strategy": "random_sample", "strategy_options": {"fraction": 1, "time_limit": seconds}}
    started = time.perf_counter()
    results, env = tune_kernel(
        "convolve",
        Path(__file__).with_name("convolution.cu").read_text(),
        (SIDE, SIDE),
        [np.zeros_like(arrays["answer"]), arrays["image"]],
        SPACE,
        grid_div_x=["block_size_x", "tile_size_x"],
        grid_div_y=["block_size_y", "tile_size_y"],
        restrictions=[FITS],
        cmem_args={"weights": arrays["weights"]},
        answer=[arrays["answer"], None],
        atol=1e-3,
        quiet=True,
        **search if seconds else {},
    )
    elapsed, results = time.perf_counter() - started, [result for result in results if result]
    spent = {key: round(env.get(f"total_{key}_time", 0) / 1e3, 1) for key in ("compile", "verification", "framework")}
    verified = sum("__error__" not in result for result in results)
    best = float(env["best_config"]["time"])
    return {"tried": len(results), "verified": verified, "s": elapsed, "best ms": best, **spent}, env["device_name"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-seconds", type=float, default=0)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(tune(*options.one, options.peer_seconds)))
        return
    rows = {}
    with tempfile.TemporaryDirectory() as name:
        make_arrays(file := Path(name, "arrays.npz"))
        for tool, seconds in (("ck_lite", 0), ("kernel_tuner", options.peer_seconds)):
            if not find_spec(tool):
                print(f"{tool} is not installed, so it is skipped")
                continue
            printed = output_of([__file__, "--one", tool, file, f"--peer-seconds={seconds}"], cold(Path(name, tool)))
            rows[tool], device = json.loads(printed.splitlines()[-1])
            rows[tool]["a second"] = rows[tool]["tried"] / rows[tool]["s"]
            print(f"{tool}: {rows[tool]['tried']} configurations in {rows[tool]['s']:.1f} s", flush=True)
    print(device)
    print(format_table(["", *rows["ck_lite"]], [[tool, *row.values()] for tool, row in rows.items()]))
    if "kernel_tuner" in rows:
        print(f"ratio: {rows['ck_lite']['a second'] / rows['kernel_tuner']['a second']:.2f}")


if __name__ == "__main__":
    main()
