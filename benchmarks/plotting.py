"""Time `plot` and `report` on 100,000 rows, beside a pandas script that draws the same lines from the CSV file.

The report is then opened, sorted and filtered in Chromium, if that is on PATH and playwright is installed.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

CK_LITE = [sys.executable, "-m", "ckrepo"]
PANDAS = """
import matplotlib.pyplot as plt, pandas as pd
pd.read_csv("sweep.csv").pivot(index="n", columns="variant", values="time_ms").plot(loglog=True)
plt.savefig("pandas.png", dpi=130)
"""
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def write_inputs(rows: int) -> None:
    """A sweep over sizes, a tuning space, and as many names as rows."""
    noise = random.Random(0).lognormvariate
    tables = {
        "sweep": ("variant,n", lambda i: (f"v{i % 4},{1 + i // 4}", (4 - i % 4) * 5 + (1 + i % 4) * i / 1e4)),
        "space": ("A,B,C,D", lambda i: (f"{i % 20},{i // 20 % 20},{i // 400 % 20},{i // 8000}", 1 + i % 20 + i % 7)),
        "names": ("variant", lambda i: (f"benchmark_{i}", 1 + i % 100)),
    }
    for name, (heading, row) in tables.items():
        lines = (f"{cells},{time_ms * noise(0, 0.05):.6g}" for cells, time_ms in map(row, range(rows)))
        Path(f"{name}.csv").write_text("\n".join([f"{heading},time_ms", *lines]))
        run([*CK_LITE, "import", f"experiment:{name}", f"--file={name}.csv"])


def run(command: list[str]) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"MPLBACKEND": "agg"})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def time_commands(rounds: int) -> None:
    requests = ["plot experiment:sweep", "plot experiment:sweep --kind=bar", "plot experiment:sweep --file=a.svg"]
    requests += ["plot experiment:space", "plot experiment:space --kind=heatmap", "plot experiment:names"]
    requests += ["report experiment:sweep", "compare experiment:sweep --baseline=sweep"]
    commands = {request: [*CK_LITE, *request.split()] for request in requests}
    commands["pandas script (sweep)"] = [sys.executable, "-c", PANDAS]
    results = [{name: run(command) for name, command in commands.items()} for _ in range(rounds)]
    print(f"{'command':44} {'first s':>8} {'median s':>9} {'peak MB':>8}")
    for name in commands:
        seconds, memory = zip(*(result[name] for result in results), strict=True)
        print(f"{name:44} {seconds[0]:8.2f} {median(seconds):9.2f} {max(memory):8.0f}")


def time_page(page_file: Path) -> None:
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        return print("skipped the browser: playwright is not installed")
    if not (chromium := shutil.which("chromium")):
        return print("skipped the browser: there is no chromium on PATH")
    print(f"the report has {page_file.stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(offline=True)
        steps = {
            "open": lambda: page.goto(page_file.as_uri()),
            "sort": lambda: page.click("#table th button:text-is('time_ms')"),
            "filter by a word": lambda: page.fill("#filter", "v3"),
            "filter by a number": lambda: page.fill("#filter", "n>20000"),
        }
        for name, step in steps.items():
            started = time.perf_counter()
            step()
            shown = page.inner_text("#count")
            print(f"{name:20} {time.perf_counter() - started:5.2f} s   {shown}")
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["CK_LITE_HOME"] = f"{folder}/home"
        write_inputs(options.rows)
        time_commands(options.rounds)
        time_page(Path(folder, "sweep.html"))


if __name__ == "__main__":
    main()
