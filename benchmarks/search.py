"""Evaluations that a search needs to come within 5% of the optimum, on fully measured and on modelled spaces.

    python benchmarks/search.py [--seeds=20] [--spaces=DIR] [--modelled] [--misleading] [--strategy=model]

DIR holds KERNEL_DEVICE.csv.gz files, such as those converted from the Auto-Tuning Association's benchmark hub. A warm
search may read the same kernel's other devices. --misleading adds a search whose guides have their times inverted.
Each cell is the median / 90th percentile; failed configurations count, and a run stops at 500.
"""

import argparse
import csv
import math
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

import ckrepo
from ckrepo.terminal import format_table
from ckrepo_modules.autotune.experience import named_tables
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.autotune.recorded import RecordedSpace
from modelled_spaces import modelled_spaces

SPACES = Path(__file__).resolve().parents[2] / "shared" / "samples" / "spaces"
LIMIT = 500
NEAR = 1.05


def write_modelled(folder):
    for name, (names, rows, times) in modelled_spaces().items():
        with (folder / f"{name}.csv").open("w", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow([*names, "time_ms", "status"])
            for row, time in zip(rows.astype(int).tolist(), times.tolist(), strict=True):
                writer.writerow([*row, *((time, "ok") if time < math.inf else ("", "launch_failed"))])
    return sorted(folder.glob("*.csv"))


def evaluations_needed(recorded, flags, experience):
    for count, row in enumerate(recorded.search(flags, experience), 1):
        if recorded.costs[row] <= NEAR * recorded.optimum:
            return count
    return LIMIT


def inverted(source):
    return source._replace(
        costs={variant: np.where(np.isfinite(costs), 1 / costs, np.inf) for variant, costs in source.costs.items()}
    )


def measure(name, names, options):
    """Kind of start -> the evaluations needed with each seed."""
    flags = SearchFlags(evaluations=LIMIT, strategy=options.strategy)
    recorded = RecordedSpace(named_tables([name])[0], flags)
    others = [other for other in names if other != name and other.split("_")[0] == name.split("_")[0]]
    starts = {"cold": [], "warm": recorded.experience(named_tables(others))}
    if options.misleading:
        starts["misled"] = list(map(inverted, starts["warm"]))
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    return {
        kind: sorted(evaluations_needed(recorded, replace(flags, seed=seed), experience) for seed in seeds)
        for kind, experience in starts.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--spaces", type=Path, default=SPACES)
    parser.add_argument("--modelled", action="store_true")
    parser.add_argument("--misleading", action="store_true")
    parser.add_argument("--strategy", default="model")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CK_LITE_HOME"] = scratch
        files = write_modelled(Path(scratch)) if options.modelled else sorted(options.spaces.glob("*.csv*"))
        if not files:
            raise SystemExit(f"no spaces in {options.spaces}; name a directory with --spaces, or use --modelled")
        names = [file.name.partition(".")[0] for file in files]
        for name, file in zip(names, files, strict=True):
            result = ckrepo.access({"action": "import", "cid": f"local:experiment:{name}", "file": file})
            assert result["return"] == 0, result["error"]
        needed = {name: measure(name, names, options) for name in names}
    kinds = list(needed[names[0]])
    medians = {name: {kind: median(counts) for kind, counts in needed[name].items()} for name in names}
    rows = [
        [
            name,
            *(f"{median(counts):g} / {counts[math.ceil(0.9 * len(counts)) - 1]}" for counts in needed[name].values()),
            f"{medians[name]['warm'] / medians[name]['cold']:.2f}",
        ]
        for name in names
    ]
    rows.append(
        ["geometric mean", *(f"{geometric_mean(one[kind] for one in medians.values()):.1f}" for kind in kinds), ""]
    )
    print(format_table(["space", *kinds, "warm / cold"], rows))


if __name__ == "__main__":
    main()
