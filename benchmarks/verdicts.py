"""How often verdicts are wrong, with default settings and real runs on this machine.

Each trial records a program twice unchanged, then with 10% more work and with three times the work, and runs
`--against` with 10% more work and with none. 40 trials take 10 to 15 minutes on two busy cores.
"""

import argparse
import os
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import ckrepo

STEPS = 4000  # so many that the time is in proportion to them
KERNEL = """
__kernel void iterate(int steps, __global const float* x, __global float* y) {
    float value = x[get_global_id(0)];
    for (int step = 0; step < steps; step++) value = 0.5f * value + 1.0f;
    y[get_global_id(0)] = value;
}

__kernel void stream(int steps, __global const float16* z, __global float* y) {
    float16 sum = 0;
    for (int step = 0; step < steps; step++) sum += z[get_global_id(0) * steps + step];
    y[get_global_id(0)] = 2 + 0 * (sum.s0 + sum.sf);
}
"""
PYTHON = """
def limit(x):
    return 0 * x + 2

def iterate(x, y, steps):
    value = 0.0
    for _ in range(steps * 25):
        value = 0.5 * value + 1.0
    y[:] = value
"""
DESCRIPTION = """
params: {n: 8192}
derived: {steps: STEPS}
arrays:
  x: {shape: [n], fill: random}
  y: {shape: [n], output: true}
reference: code.py:limit
variants:
  opencl:
    source: kernel.cl
    launch: [{kernel: iterate, args: [int32(steps), x, y], global: [n], local: [64]}]
  memory:
    source: kernel.cl
    arrays: {z: {shape: [n * (steps // 50) * 16], fill: ones}}
    launch: [{kernel: stream, args: [int32(steps // 50), z, y], global: [n], local: [64]}]
  python: {runner: python, function: "code.py:iterate"}
"""
WORK = {"old": 1, "same": 1, "more": 1.1, "triple": 3}
TITLES = {"same": "unchanged", "more": "10% more work", "triple": "3x the work"}


def ck(action: str, cid: str = "", **keys: object) -> dict:
    result = ckrepo.access({"action": action, "cid": cid, **keys})
    if result["return"] not in (0, 3):
        raise SystemExit(result["error"])
    return result


def write_programs() -> None:
    for name, work in WORK.items():
        Path(name).mkdir(exist_ok=True)
        Path(name, "kernel.cl").write_text(KERNEL)
        Path(name, "code.py").write_text(PYTHON)
        Path(name, "program.yaml").write_text(DESCRIPTION.replace("STEPS", str(round(STEPS * work))))


def trial(number: int, variant: str) -> dict[str, dict]:
    rows = {}
    for name in WORK:
        ck("run", path=name, variant=variant, record=f"{variant}-{number}-{name}")
        if name != "old":
            result = ck("compare", f"experiment:{variant}-{number}-{name}", baseline=f"{variant}-{number}-old")
            rows[f"separate runs, {TITLES[name]}"] = result["rows"][0]
    for name in ("same", "more"):
        result = ck("run", path=name, variant=variant, against="old", record=f"{variant}-{number}-against-{name}")
        rows[f"interleaved, {TITLES[name]}"] = result["rows"][0]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--variant", choices=["opencl", "memory", "python"], default="opencl")
    parser.add_argument("--keep", type=Path, help="a new directory in which to keep the experiments")
    options = parser.parse_args()
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        folder.mkdir(exist_ok=not options.keep)
        os.chdir(folder)
        os.environ["CK_LITE_HOME"] = str(folder / "home")
        write_programs()
        for number in range(options.trials):
            for title, row in trial(number, options.variant).items():
                results[title].append(row)
    verdicts = ("slower", "faster", "same", "inconclusive")
    print(f"{'':30}", *(f"{verdict:>12}" for verdict in verdicts), "  ratio: least, median, most")
    for title, rows in results.items():
        counts, ratios = Counter(row["verdict"] for row in rows), [row["ratio"] for row in rows]
        spread = f"{min(ratios):.3f}, {median(ratios):.3f}, {max(ratios):.3f}"
        print(f"{title:30}", *(f"{counts[verdict]:12}" for verdict in verdicts), f"  {spread}")
    print(f"load average at the end: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
