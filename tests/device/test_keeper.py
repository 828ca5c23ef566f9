"""Nothing that a worker started outlives it, whatever process group or session it moved to."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from ckrepo import home
from ckrepo_modules.device.worker import PointFailure, WorkerProcess
from programs import wait_until

ESCAPES = {"group": "timeout 600 sh -c '{}' &", "session": "(setsid env -i sh -c '{}' &)"}
PARENT = """
import signal, sys
from ckrepo_modules.device.worker import WorkerProcess
worker = WorkerProcess()
worker.call("os:system", sys.argv[1])
print(worker.call("ckrepo_modules.device.work_directory:work_directory"), flush=True)
input()
worker.signal(signal.SIGSTOP)
input()
"""
SLEEP = "echo $$ > pid; exec sleep 600"


def sleeper():
    return psutil.Process(int(wait_until(lambda: Path("pid").exists() and Path("pid").read_text())))


@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
@pytest.mark.parametrize("end", [("time:sleep", 600), ("os:abort",)], ids=["timeout", "crash"])
def test_descendants_end_with_their_worker(escape, end):
    worker = WorkerProcess()
    worker.call("os:system", escape.format(SLEEP))
    started = sleeper()
    with pytest.raises(PointFailure, match=r"not finished|died of signal 6"):
        worker.call(*end, timeout=0.01 if len(end) > 1 else 60)
    assert not started.is_running()


def test_a_paused_worker_and_its_files_go_when_its_parent_is_killed():
    command = [sys.executable, "-c", PARENT, ESCAPES["session"].format(SLEEP)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
        directory, started = Path(parent.stdout.readline().strip()), sleeper()
        [keeper] = psutil.Process(parent.pid).children()
        [worker] = (child for child in keeper.children() if child != started and "ckrepo" in str(child.cmdline()))
        print(file=parent.stdin, flush=True)
        wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
        parent.kill()
    wait_until(lambda: not (started.is_running() or worker.is_running() or directory.exists()), 30)


def test_the_next_worker_clears_the_files_of_one_that_was_killed_with_its_keeper():
    first = WorkerProcess()
    directory = first.call("ckrepo_modules.device.work_directory:work_directory")
    process = psutil.Process(first.call("os:getpid"))
    os.killpg(process.ppid(), signal.SIGKILL)
    first.close()
    directory.rename(directory.with_name(f"{os.uname().nodename}-{2**22 + 1}"))  # its own number may linger as a zombie
    (second := WorkerProcess()).call("os:getpid")
    second.close()
    assert not list((home.cache_dir() / "work").iterdir())
