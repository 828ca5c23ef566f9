"""Keeps builds running ahead of the device, and hands over the jobs that are ready."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, wait
from contextlib import nullcontext

from ckrepo import timer
from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.device.lock import hold_hardware
from ckrepo_modules.program.description.limits import skip_reason
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.measuring.builders import Build
from ckrepo_modules.program.runner import find_runner

_BLIND_DEPTH = 8  # jobs for each builder; proposals that wait for no result cannot go stale


class Pipeline:
    """Where timings are taken on the CPU, building and measuring take turns."""

    def __init__(self, task: Task, timeout: float, *, blind: bool, evaluations: int | None) -> None:
        self._bench, self._timeout = task.bench, timeout
        on_device = all(find_runner(variant.runner).uses_opencl for variant in task.variants)
        self._overlapped = on_device and task.bench.device.type != "cpu"
        slots, devices = task.bench.build_slots, len(task.bench.devices)
        if blind:
            self._depth = _BLIND_DEPTH * slots
        else:
            # A proposal made far ahead knows less, which matters most where evaluations are counted.
            spare = devices + slots // 4 if self._overlapped else 0
            self._depth = max(devices, min(slots + spare, max(2, evaluations // 6) if evaluations else slots + spare))
        self._flight: dict[Job, Build | None] = {}
        self._started = False
        self._builds_ahead = False

    def batches(self, propose: Callable[[], Job | None], deadline: float) -> list[list[Job]]:
        """What to measure next, a batch for each device. Nothing, if the proposals or the time have run out."""
        if self._overlapped or not self._flight:
            with nullcontext() if self._overlapped else hold_hardware(["cpu"]):
                self._fill(propose, deadline)
                if not self._wait(deadline):
                    return []
        ready = [job for job, build in self._flight.items() if build is None or build.done()]
        devices = len(self._bench.devices)
        # One at a time, so that each meets the newest cut-off, unless the bench builds only as it measures.
        ready = ready[: devices if self._builds_ahead else self._bench.build_slots]
        for job in ready:
            del self._flight[job]
        return [batch for start in range(devices) if (batch := ready[start::devices])]

    def _fill(self, propose: Callable[[], Job | None], deadline: float) -> None:
        while len(self._flight) < self._depth and time.monotonic() < deadline and (job := propose()):
            # The measuring worker builds the first itself, so that it starts while the builders do.
            ahead = (self._started or not self._overlapped) and not skip_reason(job)
            self._flight[job] = self._bench.prebuild(job, self._timeout) if ahead else None
            self._builds_ahead |= self._flight[job] is not None
            self._started = True

    def _wait(self, deadline: float) -> bool:
        builds = [build for build in self._flight.values() if build]
        if self._overlapped and len(builds) < len(self._flight):
            return True
        seconds = None if deadline == math.inf else max(0, deadline - time.monotonic())
        with timer("wait for builds"):
            _, unfinished = wait(builds, seconds, FIRST_COMPLETED if self._overlapped else ALL_COMPLETED)
        return self._overlapped or not unfinished

    def stop(self) -> None:
        """End the builds that nothing waits for any more, so that they disturb no timing."""
        if any(build and not build.done() for build in self._flight.values()):
            self._bench.stop_building()
        self._flight.clear()
