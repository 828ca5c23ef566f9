"""Tunes the `triton` template's 48 configurations with ck-lite and with `triton.autotune`, on an NVIDIA GPU.

    python benchmarks/triton_tuning.py

Each tuning is a whole process. The first shape starts with empty caches, and the second finds the first one's builds.
ck-lite verifies every configuration, and Triton none. Triton's own timer then compares the two winners, in turns.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

SHAPES = [(4096, 4096, 4096), (2048, 8192, 3072)]
COMMON = """
import itertools, json, sys, torch, triton, yaml
from matmul import matmul
m, n, k = map(int, sys.argv[1:4])
a, b, c = (2 * torch.rand(shape, device="cuda", dtype=torch.float16) - 1 for shape in ((m, k), (k, n), (m, n)))
grid = lambda meta: (triton.cdiv(m, meta["BM"]), triton.cdiv(n, meta["BN"]))
"""
AUTOTUNE = """
tune = yaml.safe_load(open("program.yaml"))["variants"]["tiled"]["tune"]
rows = [dict(zip(tune, values)) for values in itertools.product(*tune.values())]
configs = [triton.Config(num_warps=row.pop("num_warps"), num_stages=row.pop("num_stages"), kwargs=row) for row in rows]
tuned = triton.autotune(configs, key=["m", "n", "k"])(matmul)
tuned[grid](a, b, c, m, n, k)
print(json.dumps({name: tuned.best_config.all_kwargs()[name] for name in tune}))
"""
JUDGE = """
calls = [lambda own=json.loads(text): matmul[grid](a, b, c, m, n, k, **own) for text in sys.argv[4:]]
print(json.dumps([[triton.testing.do_bench(call, rep=50, return_mode="median") for call in calls] for _ in range(7)]))
"""


def timed(*arguments: object, cache: str) -> tuple[float, str]:
    variables = os.environ | {"TRITON_CACHE_DIR": f"{Path.cwd()}/.{cache}", "CK_LITE_HOME": f"{Path.cwd()}/.home"}
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *map(str, arguments)], env=variables, text=True)
    return time.perf_counter() - start, printed


def main() -> None:
    timed("-m", "ckrepo", "add", "program", "--template=triton", "--path=product", cache="none")
    os.chdir("product")
    imports = [timed("-c", "import torch, os; os._exit(0)", cache="none")[0] for _ in range(3)]
    torch_seconds = min(imports) - timed("-c", "", cache="none")[0]
    print(f"Importing torch takes {torch_seconds:.2f} s.\n")
    print("| shape | Triton, s | ck-lite, s | sooner | sooner, less that import | our winner's time over Triton's |")
    print("|---|---:|---:|---:|---:|---:|")
    for m, n, k in SHAPES:
        theirs, their_winner = timed("-c", COMMON + AUTOTUNE, m, n, k, cache="theirs")
        flags = f"--path=. --m={m} --n={n} --k={k} --strategy=exhaustive --out=json --stats"
        ours, printed = timed("-m", "ckrepo", "autotune", *flags.split(), cache="ours")
        result = json.loads(printed)
        assert result["statuses"] == {"ok": 48} and result["best"]["verified"], result["statuses"]
        winner = {name: result["best"]["params"][name] for name in json.loads(their_winner)}
        rounds = json.loads(timed("-c", COMMON + JUDGE, m, n, k, json.dumps(winner), their_winner, cache="theirs")[1])
        ratios = theirs / ours, (theirs - torch_seconds) / (ours - torch_seconds)
        quality = "the same" if winner == json.loads(their_winner) else f"{median(a / b for a, b in rounds):.3f}"
        print(f"| {m} x {n} x {k} | {theirs:.2f} | {ours:.2f} | {ratios[0]:.1f}x | {ratios[1]:.1f}x | {quality} |")
        if "--stats" in sys.argv:
            print(result["stats"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        main()
