"""What a cluster adds to each point, and how dispatch scales: `python benchmarks/cluster.py`.

Overhead: one sweep of a trivial kernel, locally and through a real scheduler and worker on loopback.
Scaling: workers live in one process beside the scheduler, and their devices are simulated by a sleep, so that all
that is measured is dispatch and recording.
"""

import argparse
import asyncio
import logging
import multiprocessing
import os
import tempfile
import time
from pathlib import Path
from statistics import median

import distributed

import ckrepo

KERNEL = (
    "__kernel void twice(__global const float* x, __global float* y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }"
)
PROGRAM = {
    "params": {"n": 1},
    "arrays": {"x": {"shape": ["n"]}, "y": {"shape": ["n"], "output": True}},
    "reference": "def twice(x):\n    return 2 * x",
    "variants": {"only": {"source": KERNEL, "launch": [{"kernel": "twice", "args": ["x", "y"], "global": ["n"]}]}},
}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}


def sweep_seconds(points: int, **keys: object) -> float:
    request = {"action": "run", "program": PROGRAM, "n": f"1..{points}", "repetitions": 4, "record": "e", "again": True}
    start = time.perf_counter()
    result = ckrepo.access(request | keys)
    assert result["return"] == 0 and len(result["points"]) == points, result.get("error")
    return time.perf_counter() - start


def overhead(points: int) -> None:
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    ) as cluster:
        pairs = [(sweep_seconds(points), sweep_seconds(points, cluster=cluster.scheduler_address)) for _ in range(4)][
            1:
        ]
    local, remote = (median(seconds) / points * 1e3 for seconds in zip(*pairs, strict=True))
    print(
        f"{points} points: {local:.1f} ms each locally, {remote:.1f} on the cluster: {remote - local:.1f} of overhead"
    )


def simulated_cluster(workers: int, point_seconds: float, address: "multiprocessing.Queue[str]") -> None:
    from concurrent.futures import ThreadPoolExecutor

    from ckrepo_modules.device.description import host_device
    from ckrepo_modules.engine.cluster import remote
    from ckrepo_modules.engine.protocol import Measurement

    def measure(key, device, orders, protocol):
        time.sleep(point_seconds * len(orders))
        samples = {"time_ms": [1.0] * 4}
        return [(place, Measurement(device, samples=samples, processes=[0] * 4)) for place in range(len(orders))]

    device = host_device()
    device.facts["max_work_item_sizes"] = [1]
    remote.measure = measure
    remote.offer_devices = lambda *_: [device]
    logging.disable(logging.WARNING)

    async def serve() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * workers))
        scheduler = await distributed.Scheduler(port=0, **LOOPBACK)
        await asyncio.gather(*(distributed.Worker(scheduler.address, nthreads=1, **LOOPBACK) for _ in range(workers)))
        address.put(scheduler.address)
        await scheduler.finished()

    asyncio.run(serve())


def scaling(point_seconds: float, points_each: int) -> None:
    print(f"\nsimulated points of {point_seconds} s, {points_each} for each worker\nworkers  points/s  of ideal")
    spawning = multiprocessing.get_context("spawn")
    for workers in (1, 4, 16, 64):
        address = spawning.Queue()
        cluster = spawning.Process(target=simulated_cluster, args=(workers, point_seconds, address), daemon=True)
        cluster.start()
        rate = workers * points_each / sweep_seconds(workers * points_each, cluster=address.get(timeout=120))
        cluster.kill()
        print(f"{workers:7}  {rate:8.1f}  {rate * point_seconds / workers:8.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=300)
    parser.add_argument("--point-seconds", type=float, default=0.5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["CK_LITE_HOME"] = str(Path(home))
        overhead(options.points)
        scaling(options.point_seconds, points_each=20)
