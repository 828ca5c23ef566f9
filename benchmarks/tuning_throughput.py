"""Verified SGEMM configurations a second, beside Kernel Tuner (`pip install kernel_tuner==1.5.0`).

    python benchmarks/tuning_throughput.py [--device=gpu] [--n=4096] [--warm] [--peer-seconds=60]

Both tools try the same configurations of the `tiled` kernel and check every result. Each starts with empty caches,
the driver's too. ck-lite is timed as a whole command: start-up, inputs, reference, recording and the final round
among the leaders. Kernel Tuner, with its default settings, is charged only for its call of `tune_kernel`.
At the end the two winners are measured in turns. --warm also times ck-lite a second time, with its caches full.
Kernel Tuner takes minutes on a GPU; with --peer-seconds it tries the configurations in random order for that long.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import ckrepo_entries
import ckrepo_kernels
import numpy as np
import yaml

from ckrepo.heavy_hitters import format_heavy_hitters
from ckrepo.terminal import format_table

# These narrow the variant's own lists.
_BOTH = {"BM": [64, 128], "BN": [64, 128], "BK": [8, 16], "UNROLLED": [1]}
VALUES = {"gpu": _BOTH | {"LANES": [4, 8]}, "cpu": _BOTH | {"TM": [4, 8], "TN": [4, 8], "LANES": [8], "BAND": [8]}}
SIZES = {"gpu": 4096, "cpu": 512}
VARIANT = yaml.safe_load((Path(ckrepo_entries.__path__[0]) / "program/sgemm/program.yaml").read_text())["variants"][
    "tiled"
]


def cold(folder):
    """An environment in which every cache is in this new folder."""
    folder.mkdir()
    names = ("CK_LITE_HOME", "XDG_CACHE_HOME", "CUDA_CACHE_PATH", "POCL_CACHE_DIR")
    return os.environ | {name: str(folder / name) for name in names}


def output_of(command, environment):
    done = subprocess.run([sys.executable, *map(str, command)], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout[-2000:] + done.stderr[-2000:])
    return done.stdout


def ck_lite(environment, action, options, values, *more):
    flags = [f"--{name}={','.join(map(str, listed))}" for name, listed in values.items()]
    flags += [f"--device={options.device}", f"--n={options.n}", "--variant=tiled", "--out=json"]
    return json.loads(output_of(["-m", "ckrepo", action, "program:sgemm", *flags, *more], environment))


def tune_with_ck_lite(environment, options, values):
    started = time.perf_counter()
    result = ck_lite(environment, "autotune", options, values, "--strategy=exhaustive", "--again", "--stats=12")
    seconds = time.perf_counter() - started
    print(f"ck-lite took {seconds:.1f} s\n{format_heavy_hitters(result['stats']['rows'], 30)}", flush=True)
    assert all(point["status"] == "ok" and point["verified"] for point in result["points"]), result["statuses"]
    tried = [[point["params"][name] for name in values] for point in result["points"]]
    best = {name: result["best"]["params"][name] for name in values}
    return {"seconds": seconds, "tried": tried, "best": best, "device": result["device"]}


def tune_with_kernel_tuner(values, n, device, limit):
    import kernel_tuner

    from ckrepo_modules.backends.opencl.devices import cl, describe_devices

    describe_devices()  # finds Intel's runtime where pip installed it
    platform, position = next(
        (number, position)
        for number, platform in enumerate(cl.get_platforms())
        for position, one in enumerate(platform.get_devices())
        if (platform.name.strip(), one.name.strip()) == (device["platform"], device["name"])
    )
    folder = Path(ckrepo_kernels.__path__[0]) / "sgemm"
    a, b = np.random.default_rng(0).standard_normal((2, n, n), dtype=np.float32)
    expected = (a.astype(float) @ b.T.astype(float)).astype(np.float32)
    rules = [f"block_size_x == {VARIANT['derived']['threads']}", *VARIANT["constraints"]]
    started = time.perf_counter()
    results, _ = kernel_tuner.tune_kernel(
        "gemm",
        (folder / "tiled.cl").read_text(),
        lambda p: -(-n // p["BM"]) * -(-n // p["BN"]) * p["block_size_x"],
        [*map(np.int32, (n, n, n)), a, b, np.zeros((n, n), np.float32)],
        values | {"block_size_x": [2**power for power in range(5, 10)]},
        restrictions=[" and ".join(rules)],  # given alone, the first is misread and leaves no configuration
        answer=[None] * 5 + [expected],
        atol=1e-5 * n,
        lang="OpenCL",
        platform=platform,
        device=position,
        compiler_options=["-I", str(folder), *(f"-D{name}={int(n % 4 == 0)}" for name in VARIANT["defines"])],
        quiet=True,
        **({"strategy": "random_sample", "strategy_options": {"fraction": 1, "time_limit": limit}} if limit else {}),
    )
    seconds = time.perf_counter() - started
    assert all(result["verification_time"] > 0 for result in results)
    best = min(results, key=lambda result: result["time"])
    spent = {key: sum(one[f"{key}_time"] for one in results) / 1e3 for key in ("compile", "verification", "benchmark")}
    tried = [[result[name] for name in values] for result in results]
    return {"seconds": seconds, "tried": tried, "best": {name: best[name] for name in values}, "spent": spent}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device")
    parser.add_argument("--n", type=int)
    parser.add_argument("--warm", action="store_true")
    parser.add_argument("--peer-seconds", type=float)
    parser.add_argument("--as-kernel-tuner", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_kernel_tuner:
        print(json.dumps(tune_with_kernel_tuner(*options.as_kernel_tuner)))
        return
    with tempfile.TemporaryDirectory() as scratch:
        probe = ["-m", "ckrepo", "run", "program:sgemm", "--n=8", "--variant=SGEMM_NT_1x1", "--out=json"]
        probe += [f"--device={options.device}"] if options.device else []
        device = json.loads(output_of(probe, cold(Path(scratch) / "probe")))["device"]
        options.device, options.n = options.device or device["type"], options.n or SIZES[device["type"]]
        values, ours = VARIANT["tune"] | VALUES[device["type"]], cold(Path(scratch) / "ours")
        runs = {"ck-lite": tune_with_ck_lite(ours, options, values)}
        if options.warm:
            runs["ck-lite, caches full"] = tune_with_ck_lite(ours, options, values)
        if find_spec("kernel_tuner"):
            command = [__file__, f"--as-kernel-tuner={json.dumps([values, options.n, device, options.peer_seconds])}"]
            theirs = json.loads(output_of(command, cold(Path(scratch) / "theirs")).splitlines()[-1])
            both = [set(map(tuple, run["tried"])) for run in (theirs, runs["ck-lite"])]
            assert both[0] <= both[1] if options.peer_seconds else both[0] == both[1], "the configurations differ"
            print(
                "Kernel Tuner spent", ", ".join(f"{seconds:.1f} s on {key}" for key, seconds in theirs["spent"].items())
            )
            runs["Kernel Tuner"] = theirs
        else:
            print("skipped: Kernel Tuner is not installed")
        times = {str(run["best"]): [] for run in runs.values()}
        for best in 2 * list({str(run["best"]): run["best"] for run in runs.values()}.values()):
            point = ck_lite(ours, "run", options, {name: [value] for name, value in best.items()})["points"][0]
            times[str(best)] += point["samples"]["time_ms"]
    rates = {name: len(run["tried"]) / run["seconds"] for name, run in runs.items()}
    rows = [
        [
            name,
            len(run["tried"]),
            run["seconds"],
            rates[name],
            f"{rates[name] / min(rates.values()):.1f}x",
            median(times[str(run["best"])]),
            " ".join(f"{name}={value}" for name, value in run["best"].items()),
        ]
        for name, run in runs.items()
    ]
    print(f"{device['name']} ({device['platform']}), {os.cpu_count()} cores, n={options.n}")
    print(format_table(["tool", "configurations", "seconds", "a second", "speed", "best ms", "best"], rows))


if __name__ == "__main__":
    main()
