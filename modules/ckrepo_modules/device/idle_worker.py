"""Keeps one worker between actions, since starting one and its driver takes most of a short run."""

import atexit
import os
import threading
from contextlib import suppress

from ckrepo_modules.common.dependencies import still_hold
from ckrepo_modules.device.worker import MAIN, PointFailure, Worker, WorkerProcess, present_setting

IDLE_SECONDS = 60  # how long a notebook's worker waits for the next call

_idle: dict[WorkerProcess, threading.Timer] = {}
_idle_lock = threading.Lock()


def take_worker() -> Worker:
    """The worker that the last action left, if it is still fit, or else a new one."""
    with _idle_lock:
        for worker in list(_idle):
            _idle.pop(worker).cancel()
            if worker.setting[0] != os.getpid():  # it belongs to the process that this one was forked from
                continue
            packages = {name: state for name, state in worker.files_seen.items() if "-packages/" in name}
            if (
                worker.alive and worker.setting == present_setting() and still_hold(packages)
            ):  # it may have them imported
                return worker
            worker.close()
    return WorkerProcess()


def leave_worker(worker: Worker) -> None:
    """Keep the worker for the next action if it holds nothing of this one, and else end it."""
    with suppress(PointFailure):
        if isinstance(worker, WorkerProcess) and worker.alive and worker.call(f"{MAIN}:start_afresh", timeout=5):
            _close_idle()
            _keep_idle(worker)
            return
    worker.close()


def start_worker_early(module: str) -> None:
    """For an action that will need a worker with this module, but has other things to do first."""
    if not _idle:
        (worker := WorkerProcess()).load(module)
        _keep_idle(worker)


def _keep_idle(worker: WorkerProcess) -> None:
    with _idle_lock:
        _idle[worker] = threading.Timer(IDLE_SECONDS, _close_idle)
        _idle[worker].daemon = True
        _idle[worker].start()


@atexit.register
def _close_idle() -> None:
    with _idle_lock:
        while _idle:
            worker, expiry = _idle.popitem()
            expiry.cancel()
            if worker.setting[0] == os.getpid():
                worker.close()
