"""Tunes 30 shapes together, judges the rule on 30 others, and times 30 calls of `triton.autotune`.

    python benchmarks/shapes.py [--parts=sgemm,triton,peer] [--seconds=600] [--device=gpu] [--keep-files=DIR]

The parts run one after another, as each times the GPU, and each result is printed at once. Each side of a shape is
drawn log-uniformly from 256 to 4096, in multiples of 16.

sgemm, triton: SGEMM's `tiled`, and the Triton template. Tuning is timed as a whole command, from empty caches. The
exported function then picks for the other shapes, and own_best.py finds what that loses.

peer: `triton.autotune` gets the template's kernel and configurations, an empty cache and the first 30 shapes. It is
charged only for its calls. If --seconds runs out first, the rest is extrapolated from the calls after the first.
"""

import argparse
import itertools
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
from pathlib import Path
from statistics import fmean

import numpy as np
import yaml

from ckrepo.heavy_hitters import format_heavy_hitters
from ckrepo_modules.autotune.workload.output import show_rule

KEEP = 8
CACHES = ("CK_LITE_HOME", "XDG_CACHE_HOME", "CUDA_CACHE_PATH", "POCL_CACHE_DIR", "TRITON_CACHE_DIR")


def draw_shapes(options):
    sides = 2 ** np.random.default_rng(options.seed).uniform(
        *np.log2([options.largest / 16, options.largest]), (1000, 3)
    )
    shapes = list(dict.fromkeys(map(tuple, (16 * np.ceil(sides / 16)).astype(int).tolist())))
    shapes = [dict(zip("mnk", shape, strict=True)) for shape in shapes[: 2 * options.shapes]]
    return shapes[: options.shapes], shapes[options.shapes :]


class Bench:
    """ck-lite, with every cache in one new folder."""

    def __init__(self, folder, options):
        self.folder, self._options = folder, options
        self.environment = os.environ | {name: str(folder / name) for name in CACHES}

    def __call__(self, *words, limit=60):
        command = [sys.executable, "-m", "ckrepo", *map(str, words), "--out=json"]
        with (self.folder / "log.txt").open("a") as log:
            done = subprocess.run(command, env=self.environment, stdout=subprocess.PIPE, stderr=log, timeout=limit)
        if done.returncode:
            raise RuntimeError(f"{words} failed: {done.stdout[:1500]}")
        return json.loads(done.stdout)

    def tune(self, program, shapes):
        options, file = self._options, self.folder / "shapes.csv"
        file.write_text("m,n,k\n" + "".join("{m},{n},{k}\n".format(**shape) for shape in shapes))
        flags = [f"--cases={file}", f"--keep={KEEP}", f"--budget={options.budget}s", f"--device={options.device}"]
        flags += [f"--variant={options.variant}", "--record=tuned", "--stats=14"]
        started = time.perf_counter()
        result = self("autotune", program, *flags, limit=2 * options.budget + 30)
        seconds, ok = time.perf_counter() - started, [one for one in result["points"] if one["status"] == "ok"]
        assert all(point["verified"] for point in ok)
        (self.folder / "rule.json").write_text(json.dumps(result["rule"]))
        rule, searched = result["rule"], sum(one["searched"] for one in result["searches"])
        print(f"  tuned {len(shapes)} shapes in {seconds:.1f} s on {result['device']['name']}: ", end="")
        print(f"{len(ok)} of {len(result['points'])} points ok, and {searched} shapes had a search of their own")
        print(textwrap.indent(show_rule(rule).partition("\n\n")[2], "  "))
        if options.verbose:
            print(format_heavy_hitters(result["stats"]["rows"], 14))
        return result, seconds


def judge(bench, program, tuned, others, options):
    bench("export", "experiment:tuned", f"--variant={options.variant}", f"--file={bench.folder / 'rule.py'}")
    choose = runpy.run_path(str(bench.folder / "rule.py"))["choose"]
    task = {
        "program": program,
        "variant": options.variant,
        "device": options.device,
        "seconds": options.truth_seconds,
        "shapes": others,
        "picks": [choose(**shape)["configuration"] for shape in others],
        "starts": [one["best"]["params"] for one in tuned["searches"]],
    }
    (file := bench.folder / "task.json").write_text(json.dumps(task))
    command = [sys.executable, "-u", Path(__file__).with_name("own_best.py"), file]
    subprocess.run(command, env=bench.environment, timeout=options.truth_seconds + 30, check=True)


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


def beside_triton(bench, options, deadline, ours):
    folder = bench("add", "program:triton", "--template=triton")["path"]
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
    parser.add_argument("--parts", default="sgemm,triton,peer")
    parser.add_argument("--variant", default="tiled")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--shapes", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1, help="of the shapes")
    parser.add_argument("--largest", type=int, default=4096)
    parser.add_argument("--budget", type=int, default=28, help="seconds for tuning the first shapes")
    parser.add_argument("--truth-seconds", type=int, default=45, help="for finding the others' own best")
    parser.add_argument("--keep-files", type=Path, help="a directory for the logs, the rule and the times")
    parser.add_argument("--verbose", action="store_true", help="say where the time goes")
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    deadline, (shapes, others), ours = time.time() + options.seconds, draw_shapes(options), {}
    if options.peer:
        return triton_autotune(options.peer, shapes, deadline)
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.parts.split(","):
        print(f"{name}, at {options.seconds - deadline + time.time():.0f} s:")
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(Path(scratch), options)
            try:
                if name == "peer":
                    beside_triton(bench, options, deadline, ours)
                    continue
                if name == "triton":
                    bench("add", "program:triton", "--template=triton")
                tuned, ours[name] = bench.tune(f"program:{name}", shapes)
                judge(bench, f"program:{name}", tuned, others, options)
            except Exception:  # the other parts are still worth having
                traceback.print_exc()
                print((bench.folder / "log.txt").read_text()[-1500:])
            if options.keep_files:
                ignored = shutil.ignore_patterns(*CACHES)
                shutil.copytree(scratch, options.keep_files / name, ignore=ignored, dirs_exist_ok=True)
    return None


if __name__ == "__main__":
    main()
