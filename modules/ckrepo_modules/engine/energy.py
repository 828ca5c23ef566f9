"""The observer `energy`. A device's counter moves only some times a second, so the job runs in a loop of its own."""

import threading
import time
from collections.abc import Callable, Mapping
from statistics import median

from ckrepo import CkError
from ckrepo_modules.engine.observer import Job, Metric, Observer, Repeat
from ckrepo_modules.program.runner import backend_of, runs_on_host

_WARM_UP_SECONDS = 0.3  # the power, and the counter's average of it, take this long to settle
_STEPS = 5  # of the counter
_BURST_MS = 50
_MOST_IN_A_BURST = 1000
_POLL_SECONDS = 0.002
_PATIENCE_SECONDS = 10


class EnergyObserver(Observer):
    metrics = (Metric("energy_j", "J", "minimize"), Metric("power_w", "W", "minimize"), Metric("clock_mhz", "MHz"))

    def observe(self, job: Job, repeat: Repeat) -> Mapping[str, float]:
        from ckrepo_modules.engine.buffers import open_context

        context = open_context(backend_of(job), job.device)
        if job.device.type != "cpu" and runs_on_host(job):
            return {}  # it uses none of the GPU's
        if context.energy() is None:
            raise CkError(f"{job.device.name} has no energy counter; NVIDIA's GPUs since Volta have one")
        steps: list[tuple[float, float]] = []
        watcher = threading.Thread(target=_watch, args=(context.energy, steps), daemon=True)
        times = [repeat(1)[0]["time_ms"]]
        count = max(1, min(_MOST_IN_A_BURST, int(_BURST_MS / times[0])))
        watcher.start()
        while watcher.is_alive():
            times = [sample["time_ms"] for sample in repeat(count)]
        if len(steps) <= _STEPS:
            raise CkError(f"the energy counter of {job.device.name} does not move")
        (start, before), (end, after) = steps[0], steps[-1]
        watts = (after - before) / (end - start)
        return {"energy_j": watts * median(times) / 1e3, "power_w": watts, **context.sensors()}


def _watch(read: Callable[[], float | None], steps: list[tuple[float, float]]) -> None:
    """Note when the counter moves, and to what. Between two such moments its difference is exact."""
    time.sleep(_WARM_UP_SECONDS)
    last, deadline = read(), time.monotonic() + _PATIENCE_SECONDS
    while len(steps) <= _STEPS and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        if (joules := read()) != last and joules is not None:
            steps.append((time.monotonic(), last := joules))
