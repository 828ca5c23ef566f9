"""Evaluations to reach 95% of a known front's hypervolume, beside Kernel Tuner's NSGA-II.

    pip install kernel_tuner==1.5.0 pymoo
    python benchmarks/pareto.py [--seeds=10] [--first-seed=0] [--spaces=matmul,flags] [--device=0] [--without-peer]

Both tools replay the same modelled spaces, at their default settings. An evaluation is a distinct configuration, and a
run stops at 500. Each metric is scaled so that the true front spans 0 to 1, and the volume is taken up to 1.1.
Two things favour NSGA-II: its space leaves out the configurations that fail, which count for ck-lite; and a run that is
short of the goal after 3,000 proposals, most of them repeats, counts as if it had reached it. Each line gives the
median / 90th percentile.
"""

import argparse
import csv
import json
import math
import os
import random
import tempfile
import warnings
from pathlib import Path
from statistics import geometric_mean, median
from unittest.mock import patch

import numpy as np

import ckrepo
from ckrepo_modules.autotune.experience import named_tables
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.autotune.recorded import RecordedSpace
from ckrepo_modules.common.front import front_of
from modelled_spaces import modelled_trade_offs

LIMIT = 500
MOST_PROPOSALS = 3000
SHARE = 0.95
REFERENCE = 1.1


def hypervolume(points):
    """Of scaled points, in slices along the last metric."""
    if points.shape[1] == 1 or not len(points):
        return REFERENCE - points.min(initial=REFERENCE)
    points = points[np.argsort(points[:, -1])]
    depths = np.diff(points[:, -1], append=REFERENCE)
    if points.shape[1] == 2:
        return depths @ (REFERENCE - np.minimum.accumulate(points[:, 0]))
    return sum(depth * hypervolume(points[: at + 1, :-1]) for at, depth in enumerate(depths))


class Goal:
    def __init__(self, costs):
        self.front = costs[front_of(dict(enumerate(costs.tolist())))]
        self._best, self._range = self.front.min(axis=0), np.ptp(self.front, axis=0)
        self._volume = SHARE * hypervolume((self.front - self._best) / self._range)

    def watcher(self):
        """A function that takes each result in turn, and says whether the goal is reached."""
        found = np.empty((0, len(self._best)))

        def reaches(costs):
            nonlocal found
            point = (np.array(costs) - self._best) / self._range
            if not (point < REFERENCE).all() or (found <= point).all(axis=1).any():
                return False
            found = np.vstack([found[~(point <= found).all(axis=1)], point])
            return hypervolume(found) >= self._volume

        return reaches


def ours(folder, name, space, goal, seeds):
    names, rows, metrics = space
    with (file := folder / f"{name}.csv").open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow([*names, *metrics, "status"])
        for row, costs in zip(rows.astype(int).tolist(), zip(*metrics.values(), strict=True), strict=True):
            writer.writerow([*row, *([*costs, "ok"] if sum(costs) < math.inf else [""] * len(costs) + ["crashed"])])
    request = {"action": "import", "cid": f"local:experiment:{name}", "file": file, "metrics": list(metrics)}
    assert (result := ckrepo.access(request))["return"] == 0, result["error"]
    recorded = RecordedSpace(named_tables([name])[0], SearchFlags(pareto=list(metrics)))
    assert recorded.space.size == len(rows) and list(recorded.space.grids["default"].tunables) == sorted(names)
    for seed in seeds:
        flags = SearchFlags(pareto=list(metrics), evaluations=LIMIT, seed=seed)
        reaches, counted = goal.watcher(), enumerate(recorded.search(flags), 1)
        yield next((count for count, row in counted if reaches(recorded.front_costs[row])), LIMIT)


def kernel_tuner(folder, name, space, goal, seeds):
    from kernel_tuner.interface import tune_cache
    from kernel_tuner.searchspace import Searchspace
    from kernel_tuner.strategies.common import CostFunc
    from kernel_tuner.util import StopCriterionReached

    names, rows, metrics = space
    costs = dict(zip(map(tuple, rows.astype(int).tolist()), zip(*metrics.values(), strict=True), strict=True))
    idle = dict.fromkeys(("compile_time", "verification_time", "benchmark_time", "time"), 0.0)
    cache = {
        ",".join(map(str, row)): dict(zip(names, row, strict=True)) | idle | dict(zip(metrics, own, strict=True))
        for row, own in costs.items()
        if sum(own) < math.inf
    }
    values = {name: sorted({row[at] for row in costs}) for at, name in enumerate(names)}
    header = {"device_name": "model", "kernel_name": name, "problem_size": 1, "tune_params_keys": names}
    file = folder / f"{name}.json"
    file.write_text(json.dumps(header | {"tune_params": values, "objective": list(metrics), "cache": cache}))
    evaluate, find, neighbours = CostFunc.eval, Searchspace.get_neighbors_indices_no_cache, {}

    def remembered(self, *keys, **named):  # only to save time
        if (key := repr((keys, named))) not in neighbours:
            neighbours[key] = find(self, *keys, **named)
        return neighbours[key]

    def watched(self, *keys, **named):
        known, result = len(self.unique_results), evaluate(self, *keys, **named)
        tried.append(len(self.unique_results))
        if (tried[-1] > known and reaches(result)) or len(tried) > MOST_PROPOSALS:
            raise StopCriterionReached("enough")
        return result

    warnings.simplefilter("ignore")
    for seed in seeds:
        random.seed(seed)
        np.random.seed(seed)
        tried, reaches = [], goal.watcher()
        with (
            patch.object(CostFunc, "eval", watched),
            patch.object(Searchspace, "get_neighbors_indices_no_cache", remembered),
        ):
            options = {"strategy": "nsga2", "strategy_options": {"max_fevals": LIMIT}, "seed": seed, "quiet": True}
            tune_cache(file, objectives=dict.fromkeys(metrics, False), **options)
        yield tried[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--spaces", default="matmul,stencil,flags,flags3")
    parser.add_argument("--device", type=int, default=0, help="another number gives other spaces of the same kinds")
    parser.add_argument("--without-peer", action="store_true")
    options = parser.parse_args()
    seeds, spaces = range(options.first_seed, options.first_seed + options.seeds), modelled_trade_offs(options.device)
    tools, ratios = {"ck-lite": ours} | ({} if options.without_peer else {"NSGA-II": kernel_tuner}), []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CK_LITE_HOME"] = scratch
        for name in options.spaces.split(","):
            _, rows, metrics = space = spaces[name]
            goal, medians = Goal(np.column_stack(list(metrics.values()))), []
            print(f"{name}: {', '.join(metrics)} of {len(rows):,} configurations, {len(goal.front)} on the front")
            for tool, search in tools.items():
                counts = sorted(search(Path(scratch), name, space, goal, seeds))
                medians.append(median(counts))
                print(f"  {tool:8} {medians[-1]:g} / {counts[math.ceil(0.9 * len(counts)) - 1]}", flush=True)
            ratios.append(medians[-1] / medians[0])
    if not options.without_peer:
        print(f"NSGA-II needs {', '.join(f'{one:.1f}' for one in ratios)} times as many: {geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
