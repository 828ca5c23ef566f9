"""A worker's keeper: a parent process that only waits, and then ends all that the worker started.

It adopts the worker's orphans, so none gets away by a process group or session of its own, even if the worker crashes.
"""

import ctypes
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ckrepo_modules.device.work_directory import clear_work_directories

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def fork_worker(requests: int, lifeline: int) -> None:
    """Returns in the worker. The keeper ends as the worker did."""
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl
        prctl(_PR_SET_CHILD_SUBREAPER, 1)
        prctl(_PR_SET_PDEATHSIG, signal.SIGCONT)  # if it was paused with the worker just then
    if worker := os.fork():
        os.close(requests)
        _keep(worker, lifeline)
    os.close(lifeline)
    if sys.platform == "linux":
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _keep(worker: int, lifeline: int) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # a command's `kill 0` reaches the keeper too
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=(worker, lifeline), daemon=True).start()
    with suppress(OSError):
        clear_work_directories()
    while (ended := os.wait())[0] != worker:
        pass
    _end_orphans()
    with suppress(OSError):
        clear_work_directories()
    if (code := os.waitstatus_to_exitcode(ended[1])) < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.killpg(0, -code)
    os._exit(code)


def _end_with_parent(worker: int, lifeline: int) -> None:
    """The parent writes to the pipe, or it closes because the parent has ended, even by kill -9."""
    os.read(lifeline, 1)
    with suppress(ProcessLookupError):
        os.kill(worker, signal.SIGKILL)


def _end_orphans() -> None:
    """The children of each that ends become orphans in turn."""
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)  # mostly there are none
        while killed := [child for child in children_of(os.getpid()) if _kill(child)]:
            for child in killed:
                os.waitpid(child, 0)


def _kill(process: int) -> bool:
    with suppress(PermissionError):  # as under sudo
        os.kill(process, signal.SIGKILL)
        return True
    return False


def children_of(*parents: int) -> list[int]:
    children = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((path / "stat").read_bytes().rpartition(b")")[2].split()[1]) in parents:
                children.append(int(path.name))
    return children
