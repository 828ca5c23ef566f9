"""Time to list the valid configurations of T1 files, beside Kernel Tuner (`pip install kernel_tuner==1.5.0`).

    python benchmarks/spaces.py [FILE ...]

Both get the same values and conditions, in turns, after their imports. Times are CPU seconds, the median of five.
"""

import sys
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np

from ckrepo.terminal import format_table
from ckrepo_modules.autotune.constraints import ConstrainedGrid
from ckrepo_modules.autotune.t1 import read_t1
from ckrepo_modules.common.expressions import parse_expression

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples" / "tuning"
ROUNDS = 5


def with_ck_lite(space):
    """A search never needs the whole list, but Kernel Tuner makes one, so this does too."""
    parse_expression.cache_clear()
    grid = ConstrainedGrid(*space)
    return len(grid.sample(grid.size, np.random.default_rng(0)))


def with_kernel_tuner(space):
    from kernel_tuner.searchspace import Searchspace

    return Searchspace(dict(space.tunables), list(space.constraints), max_threads=1024).size


def main():
    tools = {"ck-lite": with_ck_lite}
    if find_spec("kernel_tuner"):
        tools["Kernel Tuner"] = with_kernel_tuner
    else:
        print("skipped: Kernel Tuner is not installed")
    rows = []
    for file in list(map(Path, sys.argv[1:])) or sorted(SAMPLES.glob("t1_*.json")):
        space = read_t1(file)
        sizes = {tool(space) for tool in tools.values()}
        assert len(sizes) == 1, f"the tools disagree on {file}: {sizes}"
        seconds = {name: [] for name in tools}
        for _ in range(ROUNDS):
            for name, tool in tools.items():
                started = time.process_time()
                tool(space)
                seconds[name].append(time.process_time() - started)
        medians = list(map(median, seconds.values()))
        rows.append([file.name, sizes.pop(), *medians, f"{medians[-1] / medians[0]:.1f}x" if len(tools) > 1 else ""])
    print(format_table(["file", "configurations", *(f"{name} s" for name in tools), "ratio"], rows))


if __name__ == "__main__":
    main()
