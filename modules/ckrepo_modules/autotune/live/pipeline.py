"""Keeps builds running ahead of the device, and hands over the jobs that are ready."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, wait

from ckrepo import timer
from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.device.backend import find_backend
from ckrepo_modules.device.lock import hold_hardware
from ckrepo_modules.engine.build_pool import Build, needs_build
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.runner import PointFailure, backend_of

_BLIND_DEPTH = 16  # jobs for each builder; proposals that wait for no result cannot go stale


class Pipeline:
    """Where timings are taken on the CPU, building and measuring take turns."""

    def __init__(self, task: Task, timeout: float, *, blind: bool, evaluations: int | None) -> None:
        self._executor, self._timeout, self._blind = task.executor, timeout, blind
        self._overlapped = task.profile.builds_overlap
        slots, devices = task.executor.build_slots, len(task.executor.devices)
        if blind:
            self._depth = slots * (_BLIND_DEPTH if self._overlapped else 4)
        else:
            # A proposal made far ahead knows less, which matters most where evaluations are counted.
            spare = devices + slots // 4 if self._overlapped else 0
            self._depth = max(devices, min(slots + spare, max(2, evaluations // 6) if evaluations else slots + spare))
        self._flight: dict[Job, Build | None] = {}
        self._first = True
        self._stopping: threading.Thread | None = None

    def batches(self, propose: Callable[[], Job | None], deadline: float) -> list[list[Job]]:
        """What to measure next, a batch for each device. Nothing, if the proposals or the time have run out."""
        if self._overlapped or not self._flight:
            # The first result is waited for whatever the budget, so no other build may hold it up.
            new, depth = [], 1 if self._first and not (self._overlapped and self._executor.is_local) else self._depth
            while len(self._flight) < depth and time.monotonic() < deadline and (job := propose()):
                self._flight[job] = None
                new.append(job)
            if not self._build(new, deadline):
                return []
        ready = [job for job, build in self._flight.items() if build is None or build.done()]
        if self._blind and self._overlapped and len(ready) == len(self._flight) < self._depth:
            self._stop_builders()
        devices = len(self._executor.devices)
        # One at a time, so that each meets the newest cut-off; but a remote executor builds only within a batch.
        ready = ready[: devices if self._executor.is_local else self._executor.build_slots]
        for job in ready:
            del self._flight[job]
        return [batch for start in range(devices) if (batch := ready[start::devices])]

    def _build(self, jobs: list[Job], deadline: float) -> bool:
        """Start the builds, and wait until something can be measured. False if the time ran out first."""
        first = jobs[0] if self._first and jobs else None
        self._first &= not jobs
        if first and (len(jobs) == 1 or find_backend(backend_of(first)).builds_on_device):
            self._executor.get_ready(first)
            first, jobs = None, jobs[1:]  # the measuring worker builds the first, while the builders start
        unbuilt = list(filter(needs_build, jobs)) if self._executor.is_local else []
        with hold_hardware(["cpu"] if unbuilt and not self._overlapped else []):
            for job in unbuilt:
                self._flight[job] = self._executor.prebuild(job, self._timeout)
            if first:
                self._executor.get_ready(first)
            builds = [build for build in self._flight.values() if build]
            if self._overlapped and len(builds) < len(self._flight):
                return True
            seconds = None if deadline == math.inf else max(0, deadline - time.monotonic())
            with timer("wait for builds"):
                _, unfinished = wait(builds, seconds, FIRST_COMPLETED if self._overlapped else ALL_COMPLETED)
        return self._overlapped or not unfinished

    def _stop_builders(self) -> None:
        """Closing the builders' GPU contexts takes about 1 s, which can pass while the last jobs are measured."""
        failures = (build and isinstance(build.result(), PointFailure) for build in self._flight.values())
        if not self._stopping and not any(failures):  # the executor would forget those, and build them again
            self._stopping = threading.Thread(target=self._executor.stop_building, daemon=True)
            self._stopping.start()

    def stop(self, *, for_good: bool) -> None:
        """End the builds that nothing waits for, so that they disturb no timing. Beside a GPU they may go on."""
        if self._stopping:
            self._stopping.join()
        if (for_good or not self._overlapped) and any(one and not one.done() for one in self._flight.values()):
            self._executor.stop_building()
        self._flight.clear()
