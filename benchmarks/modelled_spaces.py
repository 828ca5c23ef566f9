"""Tuning spaces computed from rough models of hardware, so that a search is judged on more than the measured ones.

Each family has three made-up devices. A space is (parameter names, rows of values, times), with inf for a failure.
"""

import itertools

import numpy as np

DEVICES = 3


def _product(**values):
    rows = np.array(list(itertools.product(*values.values())), dtype=float)
    return list(values), rows


def _occupancy(threads, registers, shared, rng):
    """The share of a compute unit's threads that are resident, and whether the group fits at all."""
    warp, most = rng.choice([32, 64]), rng.choice([1024, 1536, 2048])
    padded = np.ceil(threads / warp) * warp
    groups = np.minimum.reduce(
        [most // padded, 65536 // (np.minimum(registers, 255) * padded), rng.choice([64, 100, 164]) * 1024 // shared]
    )
    return np.maximum(np.minimum(groups, 16), 0.01) * threads / most, groups >= 1


def matmul(rng):
    sides, blocks = [16, 32, 64, 128, 256], [1, 2, 4, 8, 16]
    names, rows = _product(
        BM=sides, BN=sides, BK=[4, 8, 16, 32], TM=blocks, TN=blocks, V=[1, 2, 4], PAD=[0, 1], S=[1, 2]
    )
    threads = rows[:, 0] * rows[:, 1] / rows[:, 3] / rows[:, 4]
    rows = rows[(threads >= 32) & (threads <= 1024) & (rows[:, 4] >= rows[:, 5])]
    bm, bn, bk, tm, tn, v, pad, stages = rows.T
    threads = bm * bn / tm / tn
    registers = 24 + tm * tn + stages * (tm + tn + (bm + bn) * bk / threads)
    occupancy, fits = _occupancy(threads, registers, 4 * stages * bk * (bm + bn + 8 * pad), rng)
    local = rng.uniform(1, 3) * (1 / tm + 1 / tn / np.sqrt(v)) * np.where((pad == 0) & (bk >= 16), 1.6, 1)
    memory = rng.uniform(20, 60) * (1 / bm + 1 / bn) * (1 + rng.uniform(1, 4) / bk)
    stalls = 1 + rng.uniform(0.3, 1.5) / (occupancy * np.sqrt(tm * tn) * stages)
    spills = 1 + np.maximum(registers - rng.choice([128, 255]), 0) / 40
    return names, rows, np.where(fits, np.hypot(1 + local, memory) * stalls * spills, np.inf)


def stencil(rng):
    names, rows = _product(
        X=range(8, 257, 8), Y=[1, 2, 3, 4, 6, 8, 12, 16], TX=[1, 2, 3, 4], TY=range(1, 9), STEPS=[1, 2, 3, 4]
    )
    rows = rows[(rows[:, 0] * rows[:, 1] >= 32) & (rows[:, 0] * rows[:, 1] <= 1024)]
    x, y, tx, ty, steps = rows.T
    tile = (x * tx + 2 * steps) * (y * ty + 2 * steps)
    occupancy, fits = _occupancy(x * y, 20 + 3 * tx * ty + 4 * steps, 8 * tile, rng)
    line = rng.choice([16, 32])
    memory = rng.uniform(2, 6) / steps * np.ceil(x / line) * line / x
    work = (1 + rng.uniform(0.5, 2) / ty + rng.uniform(0, 1) / tx) * np.ceil(x * y / 32) * 32 / (x * y)
    edges = np.ceil(2048 / (x * tx)) * x * tx / 2048
    time = np.hypot(memory, work) * tile / (x * tx * y * ty) * edges * (1 + rng.uniform(0.1, 0.4) / occupancy)
    return names, rows, np.where(fits, time, np.inf)


def flags(rng):
    """Compiler switches: a few matter, some only in pairs, and the devices agree in part."""
    names, rows = _product(O=[0, 1, 2, 3], UNROLL=[1, 2, 4, 8, 16], **{f"F{i}": [0, 1] for i in range(10)})
    common = np.random.default_rng(0)

    def draw(*shape):
        return common.laplace(size=shape) + 0.7 * rng.laplace(size=shape)

    switches = rows[:, 2:] - 0.5
    pairs = np.triu(draw(10, 10) * (common.random((10, 10)) < 0.2), 1)
    effect = 0.06 * switches @ draw(10) + 0.1 * np.sum(switches @ pairs * switches, axis=1)
    effect += 0.05 * (np.log2(rows[:, 1]) - rng.uniform(1, 3)) ** 2
    level = np.array([1.2, 0.3, 0, rng.normal(0, 0.1)])[rows[:, 0].astype(int)]
    return names, rows, np.exp(level + effect * (rows[:, 0] > 0))


def modelled_spaces():
    """Name -> space. Each time also has 1.5% of roughness that no model can predict."""
    spaces = {}
    for number, family in enumerate((matmul, stencil, flags)):
        for device in range(DEVICES):
            rng = np.random.default_rng([number, device])
            names, rows, times = family(rng)
            spaces[f"{family.__name__}_model{device}"] = names, rows, times * rng.lognormal(0, 0.015, len(times))
    return spaces


def _with_clocks(names, rows, times, traffic, rng):
    """Time and energy at six clocks. Power follows the clock times the voltage squared, and what is kept busy."""
    bound = traffic / (traffic + np.median(traffic) * rng.uniform(1, 3))  # the share that no clock speeds up
    busy = times.min() / times
    parts = []
    for clock in (0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
        time = times * (bound + (1 - bound) / clock)
        power = 0.2 + 0.3 * bound + (0.3 + 0.7 * busy) * clock * max(clock, 0.6) ** 2
        parts.append(np.column_stack([rows, np.full(len(rows), 2000 * clock), time, time * power]))
    whole = np.vstack(parts)
    return [*names, "CLOCK"], whole[:, :-2], {"time_ms": whole[:, -2], "energy_j": whole[:, -1]}


def modelled_trade_offs(device=0):
    """Name -> (parameter names, rows of values, metric -> values), with the same roughness in each metric."""
    rng, spaces = np.random.default_rng(7 + device), {}
    names, rows, times = matmul(rng)
    kept = (rows[:, 6] == 1) & (rows[:, 7] == 2)
    rows, times = rows[kept][:, :6], times[kept]
    spaces["matmul"] = _with_clocks(names[:6], rows, times, 1 / rows[:, 0] + 1 / rows[:, 1], rng)
    names, rows, times = stencil(rng)
    kept = (rows[:, 2] <= 2) & np.isin(rows[:, 3], [1, 2, 4, 8])
    spaces["stencil"] = _with_clocks(names, rows[kept], times[kept], 1 / rows[kept, 4], rng)
    names, rows, times = flags(rng)
    size = np.exp(0.15 * rows[:, 0] + 0.12 * np.log2(rows[:, 1]) + rows[:, 2:] @ rng.normal(0.03, 0.06, 10))
    spaces["flags"] = names, rows, {"time_ms": times, "code_kb": size}
    error = 1e-7 * (1 + (rows[:, 0] > 1) * (rows[:, 2:6] @ rng.uniform(0.5, 3, 4)))
    spaces["flags3"] = names, rows, {"time_ms": times, "code_kb": size, "rel_error": error}
    return {
        name: (names, rows, {key: one * rng.lognormal(0, 0.015, len(one)) for key, one in metrics.items()})
        for name, (names, rows, metrics) in spaces.items()
    }
