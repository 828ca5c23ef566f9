"""Tunes the `triton` template's 48 configurations with ck-lite and with `triton.autotune`, on an NVIDIA GPU.

    python benchmarks/triton_tuning.py

Each tool has one script, which starts with empty caches and tunes two shapes. The first time runs from the start of
the process, and the second to its end. A new process then tunes a third shape, with the caches as they were left.
ck-lite verifies every configuration, and Triton none. Triton's own timer compares the two winners, in turns.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import ck_lite

SCRIPTS = [[(4096, 4096, 4096), (2048, 8192, 3072)], [(6144, 3072, 4096)]]
TITLES = ["first shape, empty caches", "second shape, same script", "third shape, new script"]
TRITON = """
import itertools, json, sys, time, torch, triton, yaml
from matmul import matmul
tune = yaml.safe_load(open("program.yaml"))["variants"]["tiled"]["tune"]
def launcher(kernel, m, n, k):
    a, b, c = (2 * torch.rand(shape, device="cuda", dtype=torch.float16) - 1 for shape in ((m, k), (k, n), (m, n)))
    grid = lambda meta: (triton.cdiv(m, meta["BM"]), triton.cdiv(n, meta["BN"]))
    return lambda **own: kernel[grid](a, b, c, m, n, k, **own)
"""
THEIRS = """
rows = [dict(zip(tune, values)) for values in itertools.product(*tune.values())]
configs = [triton.Config(num_warps=row.pop("num_warps"), num_stages=row.pop("num_stages"), kwargs=row) for row in rows]
tuned = triton.autotune(configs, key=["m", "n", "k"])(matmul)
for shape in json.loads(sys.argv[1]):
    launcher(tuned, *shape)()
    print(json.dumps([time.time(), {name: tuned.best_config.all_kwargs()[name] for name in tune}]))
"""
OURS = """
import json, sys, time, ck_lite
for m, n, k in json.loads(sys.argv[1]):
    keys = {"path": ".", "m": m, "n": n, "k": k, "strategy": "exhaustive", "stats": True}
    result = ck_lite.access({"action": "autotune", **keys})
    assert result["statuses"] == {"ok": 48} and result["best"]["verified"], result.get("error")
    best = result["best"]
    print(json.dumps([time.time(), {name: best["params"][name] for name in best["provenance"]["tunables"]}]))
    print(result["stats"], file=sys.stderr) if "--stats" in sys.argv else None
"""
JUDGE = """
for shape, winners in json.loads(sys.argv[1]):
    launch = launcher(matmul, *shape)
    bench = lambda own: triton.testing.do_bench(lambda: launch(**own), warmup=5, rep=20, return_mode="median")
    print(json.dumps([[bench(own) for own in winners[::order]][::order] for order in (1, -1) * 5]))
"""


def run(code: str, argument: object, cache: str) -> tuple[list[float], list]:
    """The clock at the start and the end, and the lines that it printed."""
    variables = os.environ | {"TRITON_CACHE_DIR": f"{Path.cwd()}/.{cache}", "CK_LITE_HOME": f"{Path.cwd()}/.home"}
    start = time.time()
    printed = subprocess.check_output([sys.executable, "-c", code, json.dumps(argument), *sys.argv[1:]], env=variables)
    return [start, time.time()], list(map(json.loads, printed.splitlines()))


def tunings(code: str, cache: str) -> list[tuple[float, dict]]:
    """The seconds and the winner for each shape."""
    found = []
    for shapes in SCRIPTS:
        (start, end), lines = run(code, shapes, cache)
        moments = [start, *(moment for moment, _ in lines[:-1]), end]
        found += [(moments[place + 1] - moments[place], winner) for place, (_, winner) in enumerate(lines)]
    return found


def main() -> None:
    ck_lite.access({"action": "add", "module_uoa": "program", "template": "triton", "path": "."})
    code = "import time; start = time.time(); import torch; print(time.time() - start)"
    torch_seconds = min(run(code, None, "none")[1][0] for _ in range(2))
    theirs, ours = tunings(TRITON + THEIRS, "theirs"), tunings(OURS, "ours")
    shapes = [shape for script in SCRIPTS for shape in script]
    pairs = [(shape, [our[1], their[1]]) for shape, our, their in zip(shapes, ours, theirs, strict=True)]
    judged = run(TRITON + JUDGE, pairs, "theirs")[1]
    print(f"Importing torch takes {torch_seconds:.2f} s.\n")
    print("| | Triton, s | ck-lite, s | sooner | sooner, less that import | our winner's time over Triton's |")
    print("|---|---:|---:|---:|---:|---:|")
    for place, (title, (their, their_winner), (our, winner)) in enumerate(zip(TITLES, theirs, ours, strict=True)):
        less = torch_seconds * (place != 1)
        ratios = f"{their / our:.1f}x | {(their - less) / (our - less):.1f}x"
        quality = "the same" if winner == their_winner else f"{median(a / b for a, b in judged[place]):.3f}"
        print(f"| {title} | {their:.2f} | {our:.2f} | {ratios} | {quality} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        main()
