"""How long `ck-lite import` takes, and in how much memory, at the usual size and at ten times that.

    python benchmarks/importing.py [ROWS]

Each import is a whole command in a new process, start-up and the durable write included. Kernel Tuner
(pip install kernel_tuner) is the one peer that reads any of these files; it loads its cache, in a new process too,
and stores nothing. Times are the medians of three runs, taken in turns.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from ckrepo.terminal import format_table

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
RUNS = 3
NAMES = ["block_x", "block_y", "tile", "unroll", "vector"]
PEER = "import sys; from kernel_tuner.util import read_cache; assert read_cache(sys.argv[1], open_cache=False)['cache']"


def configurations(rows):
    generator = random.Random(1)
    for row in range(rows):
        yield [row // 10_000, *(row // 10**digit % 10 for digit in range(4))], generator.uniform(0.1, 99)


def write_csv(path, rows, separator=",", mark="."):
    with path.open("w") as stream:
        print(*NAMES, "time_ms", "gflops", "status", sep=separator, file=stream)
        for values, ms in configurations(rows):
            numbers = (f"{value:.6f}".replace(".", mark) for value in (ms, 1000 / ms))
            print(*values, *numbers, "ok", sep=separator, file=stream)


def write_cache(path, rows):
    with path.open("w") as stream:
        stream.write(f'{{"kernel_name": "k", "tune_params_keys": {json.dumps(NAMES)}, "cache": {{')
        for row, (values, ms) in enumerate(configurations(rows)):
            times = [ms * (1 + step / 100) for step in range(7)]
            entry = dict(zip(NAMES, values, strict=True)) | {"time": sum(times) / 7, "times": times}
            stream.write(f'{"," * bool(row)}\n"{",".join(map(str, values))}": {json.dumps(entry)}')
        stream.write("}\n}")


def measure(*words):
    """Seconds on the clock, seconds of CPU, and the peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{words} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def import_file(experiment, file):
    return measure("-m", "ckrepo", "import", f"experiment:{experiment}", f"--file={file}")


def main(scratch):
    os.environ["CK_LITE_HOME"] = str(scratch / "home")
    small, plain, german, large, cache = (scratch / name for name in ("a.csv", "b.csv", "c.csv", "d.csv", "e.json"))
    write_csv(small, 100)
    write_csv(plain, ROWS)
    write_csv(german, ROWS, ";", ",")
    write_csv(large, 10 * ROWS)
    write_cache(cache, ROWS)
    cases = {
        ("CSV", 100): lambda run: import_file(f"small{run}", small),
        ("CSV", ROWS): lambda run: import_file(f"plain{run}", plain),
        ("the same CSV again (adds nothing)", ROWS): lambda run: import_file(f"plain{run}", plain),
        ("CSV with semicolons and decimal commas", ROWS): lambda run: import_file(f"german{run}", german),
        ("Kernel Tuner cache, 7 samples a row", ROWS): lambda run: import_file(f"cache{run}", cache),
    }
    if find_spec("kernel_tuner"):
        cases["that cache, only loaded by Kernel Tuner", ROWS] = lambda run: measure("-c", PEER, cache)
    else:
        print("skipped: Kernel Tuner is not installed")
    runs = [{case: command(run) for case, command in cases.items()} for run in range(RUNS)]
    rows = [(*case, *map(median, zip(*(run[case] for run in runs), strict=True))) for case in cases]
    rows.append(("CSV (one run)", 10 * ROWS, *import_file("large", large)))
    print(format_table(("file", "rows", "seconds", "CPU seconds", "peak MB"), rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
