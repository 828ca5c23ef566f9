"""A worker process, from the outside. Drivers and users' code run there, so that a crash or a hang costs a restart."""

import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from ckrepo import CkError, home, timer
from ckrepo.actions import resolve
from ckrepo.timers import TimerRow, active_timers
from ckrepo_modules.common.dependencies import Dependencies, reporting_to
from ckrepo_modules.common.point import Status

_MAX_OUTPUT = 16_000
MAIN = "ckrepo_modules.device.worker_main"
# -P keeps a stray random.py in the working directory from replacing the standard one.
PYTHON = (sys.executable, "-P", "-u", f"-Xutf8={sys.flags.utf8_mode}")
_START = f"import sys; sys.path += [p for p in sys.argv[3:] if p not in sys.path]; import {MAIN} as s; s.serve()"

hidden_variables: set[str] = set()  # of this process's environment, those that workers must not inherit
started_with: dict[str, str] = {}  # in a worker, its first environment
idle_helpers: set[int] = set()  # in a worker, the processes that may stay for the next action


class PointFailure(CkError):
    """One configuration failed, and the others can go on. `fatal` means that its process cannot be trusted again."""

    read: Mapping[str, str] = {}  # the dependencies of the call that failed

    def __init__(self, status: Status, message: str, log: str = "", fatal: bool = False) -> None:
        super().__init__(message)
        self.status, self.log, self.fatal = status, log, fatal

    def __reduce__(self) -> tuple[Any, ...]:
        return PointFailure, (self.status, str(self), self.log, self.fatal)


class Worker(ABC):
    """Runs functions, and holds one object whose methods can be called.

    After a call, `output` is what it printed, `timer_rows` where its time went, and `step` the last that it announced.
    `read` has the dependencies that it reported, even if it then crashed.
    """

    output = step = ""
    timer_rows: Sequence[TimerRow] = ()
    read: Mapping[str, str] = {}

    @property
    def alive(self) -> bool:
        return True

    def call(self, function: str, *arguments: Any, timeout: float | None = None) -> Any:
        """Run "package.module:function", or a method of the object that "=package.module:Class" made."""
        self.send(function, *arguments)
        return self.receive(timeout)

    @abstractmethod
    def send(self, function: str, *arguments: Any) -> None: ...

    @abstractmethod
    def receive(self, timeout: float | None = None) -> Any: ...

    def signal(self, number: int) -> None:
        """Unlike `close`, this is safe while another thread waits for the worker."""
        return

    def close(self) -> None:
        return


class InProcessWorker(Worker):
    """For a simulated device. It has no time limit."""

    def __init__(self) -> None:
        self._server = Server()

    def send(self, function: str, *arguments: Any) -> None:
        self._request = function, arguments

    def receive(self, timeout: float | None = None) -> Any:
        self.read = read = dict[str, str]()
        with reporting_to(read.update):
            return self._server.answer(*self._request)


class Server:
    """What a worker does with a request."""

    def __init__(self) -> None:
        self.hosted: Any = None

    def answer(self, function: str, arguments: Sequence[Any]) -> Any:
        if ":" not in function:
            return getattr(self.hosted, function)(*arguments)
        with timer("load libraries"):
            found = resolve(function.removeprefix("="))
        if not function.startswith("="):
            return found(*arguments)
        self.hosted = found(*arguments)
        return None


class WorkerProcess(Worker):
    """`variables` are added to its environment."""

    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        self.setting = present_setting()
        self.files_seen: Dependencies = {}
        self._is_loading = False
        self._printed = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 (closed with the worker)
        ours, theirs = socket.socketpair()
        watched, lifeline = os.pipe()
        self._lifeline = os.fdopen(lifeline, "wb", buffering=0)
        with theirs, os.fdopen(watched):
            env = inherited_environment() | _driver_cache() | dict(variables or {})
            self._process = start_process(theirs.fileno(), watched, self._printed.fileno(), env)
        self._connection = Connection(ours.detach())
        self._poll = select.poll()
        self._poll.register(self._connection, select.POLLIN)

    @property
    def alive(self) -> bool:
        return not self._connection.closed and self._process.poll() is None

    def load(self, module: str) -> None:
        """Have it import a module, while this process goes on."""
        self.send(f"{MAIN}:load", module)
        self._is_loading = True

    def send(self, function: str, *arguments: Any) -> None:
        if self._is_loading:
            self._is_loading = False
            with suppress(CkError, RuntimeError):  # whatever needs the module meets the same fault
                self.receive()
        with suppress(OSError):  # `receive` says how it ended
            self._connection.send((function, arguments, active_timers().fine_grained))

    def receive(self, timeout: float | None = None) -> Any:
        self.timer_rows, self.step = [], ""
        self.read = read = dict[str, str]()
        since = time.monotonic()
        try:
            while True:
                if not self.speaks_within(timeout and max(0, min(timeout, 1e6) - (time.monotonic() - since))):
                    raise self._lost("timeout", f"not finished after {timeout:g} s; --timeout sets the limit")
                if len(message := self._connection.recv()) == 3:
                    break
                if len(message) == 1:
                    read |= message[0]
                    self.files_seen |= message[0]
                else:
                    (self.step, timeout), since = message or (self.step, timeout), time.monotonic()
            value, error, self.timer_rows = message
        except (EOFError, OSError):
            raise self._lost("crashed", self._how_it_ended()) from None
        except BaseException:  # Ctrl-C too: nothing may keep running
            self.close()
            raise
        self.output = self._take_output()
        active_timers().merge(self.timer_rows)
        if isinstance(error, PointFailure):
            error.log, error.read = error.log or self.output, self.read
            if error.fatal:
                self.close()
        if error:
            raise error
        return value

    def speaks_within(self, seconds: float | None) -> bool:
        return bool(self._poll.poll(seconds and seconds * 1e3))

    def _lost(self, status: Status, message: str) -> PointFailure:
        self.output = self._take_output()
        self.close()
        failure = PointFailure(status, message, self.output, fatal=True)
        failure.read = self.read
        return failure

    def _how_it_ended(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        return f"the process {describe_exit(self._process.returncode or 0)}"

    def _take_output(self) -> str:
        if self._printed.closed or not (size := os.fstat(self._printed.fileno()).st_size):
            return ""
        text = os.pread(self._printed.fileno(), _MAX_OUTPUT, max(0, size - _MAX_OUTPUT))
        self._printed.truncate(0)
        self._printed.seek(0)
        return text.decode(errors="replace").strip()

    def signal(self, number: int) -> None:
        with suppress(OSError, ValueError):  # it has ended
            if number == signal.SIGKILL:
                self._lifeline.write(b"x")  # the keeper ends the worker and all that it started
            elif not self._lifeline.closed:
                os.killpg(self._process.pid, number)
            self._process.send_signal(signal.SIGCONT)  # the keeper is never paused

    def close(self) -> None:
        if self._lifeline.closed:
            return
        self.signal(signal.SIGKILL)
        self._process.wait()
        with suppress(OSError):  # where orphans cannot be adopted
            os.killpg(self._process.pid, signal.SIGKILL)
        self._connection.close()
        self._lifeline.close()
        self._printed.close()


def start_process(requests: int, lifeline: int, output: int, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*PYTHON, "-c", _START, str(requests), str(lifeline), *filter(None, sys.path)],
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        pass_fds=(requests, lifeline),
        start_new_session=True,  # so that one signal ends all that it started
    )


def describe_exit(code: int) -> str:
    return f"died of signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"


def inherited_environment() -> dict[str, str]:
    """In a worker it is that of its start. Libraries set variables, and its builds must have the ids that we expect."""
    return {name: value for name, value in (started_with or os.environ).items() if name not in hidden_variables}


def _driver_cache() -> dict[str, str]:
    """PoCL and pyopencl fail without a cache that they can write, and a cluster's node may have a read-only home."""
    usual = home.user_cache_dir()
    is_writable = os.access(usual if os.path.exists(usual) else usual.parent, os.W_OK)  # noqa: PTH110 (never raises)
    if is_writable or home.cache_dir().is_relative_to(usual):
        return {}
    return {"XDG_CACHE_HOME": str(home.cache_dir() / "drivers")}


def present_setting() -> tuple[Any, ...]:
    """What a process inherits at its start, and drivers read once."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return os.getpid(), os.getcwd(), inherited_environment(), cores, [*sys.path]  # noqa: PTH109
