"""Tunes 30 shapes together, and judges the rule on 30 others: a Triton product, and SGEMM's `tiled`.

    python benchmarks/shapes.py [--seconds=600] [--programs=triton,sgemm] [--device=gpu] [--keep-files=DIR]

Each side of a shape is drawn log-uniformly from 256 to 4096, in multiples of 16. Tuning is timed as a whole command,
from empty caches. The exported function then picks for the other shapes, which are tuned to find their own best:
exhaustively for Triton (48 configurations), and by a longer search for SGEMM. The pick meets that best in the final.

Last, `triton.autotune` gets the same kernel and configurations, an empty cache and the first 30 shapes. It is charged
only for its calls. If --seconds runs out first, the rest is extrapolated from the calls after the first.
"""

import argparse
import itertools
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import numpy as np
import yaml

from ckrepo.heavy_hitters import format_heavy_hitters

KEEP = 8
CACHES = ("CK_LITE_HOME", "XDG_CACHE_HOME", "CUDA_CACHE_PATH", "POCL_CACHE_DIR", "TRITON_CACHE_DIR")


def draw_shapes(options):
    sides = 2 ** np.random.default_rng(0).uniform(*np.log2([options.largest / 16, options.largest]), (1000, 3))
    shapes = list(dict.fromkeys(map(tuple, (16 * np.ceil(sides / 16)).astype(int).tolist())))
    shapes = [dict(zip("mnk", shape, strict=True)) for shape in shapes[: 2 * options.shapes]]
    return shapes[: options.shapes], shapes[options.shapes :]


class Bench:
    """ck-lite, with every cache in one new folder."""

    def __init__(self, folder, options):
        folder.mkdir(parents=True)
        self.folder, self._options = folder, options
        self.environment = os.environ | {name: str(folder / name) for name in CACHES}

    def __call__(self, *words, limit=60):
        command = [sys.executable, "-m", "ckrepo", *map(str, words), "--out=json"]
        with (self.folder / "log.txt").open("a") as log:
            done = subprocess.run(command, env=self.environment, stdout=subprocess.PIPE, stderr=log, timeout=limit)
        if done.returncode:
            raise RuntimeError(f"{words} failed: {done.stdout[:1500]}")
        return json.loads(done.stdout)

    def tune(self, name, program, shapes, *flags, limit):
        file = self.folder / f"{name}.csv"
        file.write_text("m,n,k\n" + "".join("{m},{n},{k}\n".format(**shape) for shape in shapes))
        flags += (f"--cases={file}", f"--keep={KEEP}", f"--record={name}", f"--device={self._options.device}")
        started = time.perf_counter()
        result = self("autotune", program, "--variant=tiled", *flags, "--stats=14", limit=limit)
        seconds, ok = time.perf_counter() - started, [one for one in result["points"] if one["status"] == "ok"]
        assert all(point["verified"] for point in ok)
        distinct = len({str([one["params"][key] for key in one["provenance"]["tunables"]]) for one in ok})
        print(f"  {name}: {len(shapes)} shapes in {seconds:.1f} s on {result['device']['name']}; ", end="")
        print(f"{len(ok)} of {len(result['points'])} points ok, {distinct} of {result['space_size']} configurations")
        print(
            f"  {sum(one['searched'] for one in result['searches'])} of the shapes had a search of their own",
            flush=True,
        )
        if self._options.verbose:
            print(format_heavy_hitters(result["stats"]["rows"], 14), flush=True)
        return result, seconds


def judge(bench, program, shapes, others, budget, truth, options):
    """Returns the seconds that tuning took."""
    result, seconds = bench.tune("tuned", program, shapes, f"--budget={budget}s", limit=2 * budget + 15)
    rule = result["rule"]
    form = f"the nearest in {', '.join(rule['axes'])}" if rule["axes"] else f"a tree of {len(rule['branches'])} leaves"
    print(f"  the rule: {len(rule['configurations'])} configurations, by {form}; ", end="")
    print(f"cross-validated loss: mean {rule['mean_loss']:.1%}, worst {rule['worst_loss']:.1%}", flush=True)
    bench("export", "experiment:tuned", f"--file={bench.folder / 'rule.py'}")
    choose = runpy.run_path(str(bench.folder / "rule.py"))["choose"]
    try:
        result, _ = bench.tune("others", program, others, *truth, limit=options.truth_budget + 15)
    except (RuntimeError, subprocess.TimeoutExpired):
        traceback.print_exc()
        return seconds
    losses = {"the rule": [], "the default": []}
    for shape, search in zip(others, result["searches"], strict=True):
        params = choose(**shape)["params"]
        pick = next(one for one in (*search["finalists"], *result["points"]) if one["params"] == params)
        for own, point in zip(losses.values(), (pick, search["default"]), strict=True):
            own.append(max(point["metrics"].get("time_ms", np.inf) / search["value"] - 1, 0))
    for name, own in losses.items():
        print(
            f"  on the other shapes {name} loses {fmean(own):.1%} on average, and {max(own):.1%} at worst", flush=True
        )
    return seconds


def triton_autotune(folder, shapes, deadline):
    """Prints the seconds of each call."""
    import torch
    import triton

    sys.path.insert(0, str(folder))
    from matmul import matmul

    tune = yaml.safe_load((folder / "program.yaml").read_text())["variants"]["tiled"]["tune"]
    configs = []
    for values in itertools.product(*tune.values()):
        own = dict(zip(tune, values, strict=True))
        launch = {name: own.pop(name) for name in ("num_warps", "num_stages")}
        configs.append(triton.Config(own, **launch))
    kernel = triton.autotune(configs, key=["m", "n", "k"])(matmul)
    for m, n, k in (shape.values() for shape in shapes):
        a, b, c = (torch.randn(size, device="cuda", dtype=torch.float16) for size in ((m, k), (k, n), (m, n)))
        torch.cuda.synchronize()
        started = time.perf_counter()
        kernel[lambda own: (triton.cdiv(own["m"], own["BM"]), triton.cdiv(own["n"], own["BN"]))](a, b, c, m, n, k)
        torch.cuda.synchronize()
        print(seconds := time.perf_counter() - started, flush=True)
        if time.time() + min(seconds, 7) > deadline:
            return


def beside_triton(bench, folder, options, deadline, ours):
    command = [sys.executable, __file__, *sys.argv[1:], f"--peer={folder}", f"--seconds={deadline - time.time()}"]
    calls = []
    with subprocess.Popen(command, env=bench.environment, stdout=subprocess.PIPE, text=True) as peer:
        for line in peer.stdout:
            calls.append(float(line))
            print(f"  call {len(calls)}: {calls[-1]:.1f} s, {sum(calls):.1f} s so far", flush=True)
    if len(calls) > 1:
        total = sum(calls) + (options.shapes - len(calls)) * fmean(calls[1:])
        how = "" if len(calls) == options.shapes else f" (extrapolated from {len(calls)} calls)"
        ratios = "".join(f"; {total / seconds:.1f}x ck-lite's for {name}" for name, seconds in ours.items())
        print(f"  {options.shapes} calls take {total:.1f} s{how}{ratios}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--programs", default="triton,sgemm")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--shapes", type=int, default=30)
    parser.add_argument("--largest", type=int, default=4096)
    parser.add_argument("--budget", type=int, default=28, help="seconds for tuning the first shapes")
    parser.add_argument("--truth-budget", type=int, default=75, help="seconds for finding the others' own best")
    parser.add_argument("--keep-files", type=Path, help="a directory for the logs and points")
    parser.add_argument("--verbose", action="store_true", help="say where the time goes")
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    deadline, (shapes, others), ours = time.time() + options.seconds, draw_shapes(options), {}
    if options.peer:
        return triton_autotune(options.peer, shapes, deadline)
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.programs.split(","):
            print(f"{name}:", flush=True)
            bench = Bench(Path(scratch, name), options)
            try:
                if name == "triton":
                    kernel = Path(bench("add", "program:triton", "--template=triton")["path"])
                search = ["--evaluations=32", f"--budget={options.truth_budget}s"]
                truth = ["--strategy=exhaustive"] if name == "triton" else search
                ours[name] = judge(bench, f"program:{name}", shapes, others, options.budget, truth, options)
            except Exception:  # the other parts are still worth having
                traceback.print_exc()
                print((bench.folder / "log.txt").read_text()[-1500:], flush=True)
            if options.keep_files:
                keep_files(bench, options.keep_files, name)
        if "triton" in options.programs:
            print("triton.autotune:", flush=True)
            beside_triton(Bench(Path(scratch, "peer"), options), kernel, options, deadline, ours)
    return None


def keep_files(bench, directory, name):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{name}.log").write_text((bench.folder / "log.txt").read_text())
    with suppress(RuntimeError, subprocess.TimeoutExpired):
        bench("export", "experiment:*", f"--file={directory / name}.csv")


if __name__ == "__main__":
    main()
