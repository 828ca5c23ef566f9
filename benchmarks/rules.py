"""Judges rules for many shapes on simulated GPUs, where the best of all configurations is known for any shape.

    python benchmarks/rules.py [--seeds=4] [--first-seed=0] [--defaults=good,poor] [--budget=5s]

Each seed gives a device, 30 shapes to tune with --keep=8, and 300 others on which the exported rule is judged. The
kernel is a model of a tiled matrix product with about 2,400 configurations. Its good default follows the shape.
"""

import argparse
import itertools
import os
import runpy
import sys
import tempfile
from functools import reduce
from pathlib import Path

import numpy as np
import yaml

import ckrepo
from ckrepo.terminal import format_table

TUNE = {"BM": [128, 32, 64, 256], "BN": [128, 32, 64, 256], "BK": [16, 8, 32], "TM": [8, 4, 16], "TN": [8, 4, 16]}
TUNE |= {"LANES": [8, 4, 16], "UNROLLED": [0, 1], "BAND": [8, 1]}
CONSTRAINTS = [
    "32 <= threads",
    "threads <= 512",
    "TM * TN <= 128",
    "LANES <= BN // TN",
    "(BM + BN) * BK <= 48 * threads",
]
TILES = [(128, 128), (128, 64), (64, 64), (32, 64)]  # of the good default
ON_ARRAYS = {"cdiv": lambda a, b: -(-a // b), "sqrt": np.sqrt, "log2": np.log2, "abs": np.abs}
ON_ARRAYS |= {"min": lambda *all: reduce(np.minimum, all), "max": lambda *all: reduce(np.maximum, all)}


def draw_variant(rng, default):
    """The time follows from whole waves of tiles, occupancy and traffic, with 2% that no model can predict."""
    units, (local, memory, stall) = rng.choice([80, 108, 132]), rng.uniform([1, 8, 1], [2, 16, 3]).round(2)
    derived = {
        "threads": "(BM // TM) * (BN // TN)",
        "turns": f"cdiv(cdiv(m, BM) * cdiv(n, BN), {units})",
        "registers": "30 + TM * TN + 2 * (TM + TN) + (BM + BN) * BK // threads",
        "warps": "threads / 32 * max(1, min(turns, 65536 // (registers * threads), 25000 // (BK * (BM + BN))))",
        "cost": f"1 + {local} * (1 / TM + 1 / TN) + {memory} * (1 / BM + 1 / BN) + 1 / BK"
        " + 0.03 * abs(log2(LANES / 8)) + 0.04 * UNROLLED * log2(TM * TN / 40) + (BAND == 1) * (m * n - 1e6) / 2e8",
        "rough": "1 + ((BM + 3 * BN + 5 * BK + 7 * TM + 11 * TN + 13 * LANES + 17 * UNROLLED + 19 * BAND"
        " + m + 2 * n + 3 * k) ** 2 * 7919 % 1009) / 50000",
    }
    time = f"(0.003 + turns * BM * BN * (k + 2 * BK) * cost * (1 + {stall} * 8 / warps / sqrt(TM * TN)) / 3e8) * rough"
    variant = {"runner": "simulated", "tune": TUNE, "derived": derived, "constraints": CONSTRAINTS, "time": time}
    if default == "good":
        guesses = [f"cdiv(cdiv(m, {a}) * cdiv(n, {b}), {units}) * {a * b + 40 * (a + b)}" for a, b in TILES]
        derived |= {f"guess{at}": guess for at, guess in enumerate(guesses)}
        variant["defaults"] = {
            "BM": "128 if min(guess0, guess1) <= min(guess2, guess3) else 64 if guess2 <= guess3 else 32",
            "BN": "128 if BM == 128 and guess0 <= guess1 else 64",
            "TM": "8 if BM > 32 else 4",
            "TN": "8 if BM == 128 else 4",
            "UNROLLED": "int(BM < 128)",
        }
    return variant


def all_times(variant, shape):
    """The time of each valid configuration, by its values; and the default's values."""
    rows = np.array(list(itertools.product(*TUNE.values())))
    names = ON_ARRAYS | shape | dict(zip(TUNE, rows.T, strict=True))
    for name, formula in variant["derived"].items():
        names[name] = eval(formula, names)
    valid = np.all([eval(rule, names) for rule in CONSTRAINTS], axis=0)
    times = dict(zip(map(tuple, rows[valid].tolist()), eval(variant["time"], names)[valid].tolist(), strict=True))
    for name, values in TUNE.items():
        names[name] = eval(variant.get("defaults", {}).get(name, str(values[0])), names | {"min": min})
    return times, tuple(names[name] for name in TUNE)


def draw_shapes(rng, count):
    sides = 16 * np.ceil(2 ** rng.uniform(4, 8, (count, 3))).astype(int)
    return [dict(zip("mnk", shape, strict=True)) for shape in sides.tolist()]


def access(action, **keys):
    result = ckrepo.access({"action": action, **keys})
    assert result["return"] == 0, result["error"]
    return result


def judge(folder, seed, default, limit):
    """The loss that `autotune` states, and the rule's and the default's real ones."""
    rng = np.random.default_rng(seed)
    variant, shapes, others = draw_variant(rng, default), draw_shapes(rng, 30), draw_shapes(rng, 300)
    folder.mkdir()
    arrays = {"x": {"shape": [16]}, "y": {"shape": [16], "output": True}}
    program = {"params": dict.fromkeys("mnk", 256), "arrays": arrays, "reference": "reference.py:double"}
    (folder / "program.yaml").write_text(yaml.safe_dump(program | {"variants": {"tiled": variant}}, sort_keys=False))
    (folder / "reference.py").write_text("def double(x): return 2 * x")
    (folder / "shapes.csv").write_text("m,n,k\n" + "".join("{m},{n},{k}\n".format(**shape) for shape in shapes))
    os.environ["CK_LITE_HOME"] = str(folder / "home")
    rule = access("autotune", path=folder, cases=folder / "shapes.csv", keep=8, device="SimGPU", **limit)["rule"]
    choose = runpy.run_path(access("export", cid=f"experiment:{folder.name}", file=folder / "rule.py")["file"])[
        "choose"
    ]
    losses = []
    for shape in others:
        times, usual = all_times(variant, shape)
        pick = tuple(map(choose(**shape)["configuration"].get, TUNE))
        losses.append(np.array([times[pick], times[usual]]) / min(times.values()) - 1)
    return rule["mean_loss"], rule["mean_loss_error"], *np.mean(losses, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--defaults", default="good,poor")
    parser.add_argument("--budget", help="for each workload; by default each shape gets 20 evaluations")
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "fixtures" / "simulated"))
    limit = {"budget": options.budget} if options.budget else {"evaluations": 20}
    seeds, rows = range(options.first_seed, options.first_seed + options.seeds), []
    with tempfile.TemporaryDirectory() as scratch:
        for default in options.defaults.split(","):
            found = {seed: judge(Path(scratch, f"{default}{seed}"), seed, default, limit) for seed in seeds}
            found["mean"] = np.mean(list(found.values()), axis=0)
            rows += [[default, seed, *(f"{loss:.1%}" for loss in losses)] for seed, losses in found.items()]
    print(format_table(["default", "seed", "stated loss", "its error", "real loss", "the default's"], rows))


if __name__ == "__main__":
    main()
