"""Starts workers by forking a process that has their libraries imported, which is most of what a start costs.

Each is a new process with a real keeper, and loads the drivers itself. ck-lite does not start workers this way, because
forks share their hash seed and addresses, and would hide the noise between processes.
"""

import os
import pickle
import select
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress

from ckrepo_modules.common.python_reads import _unheard
from ckrepo_modules.device.worker import PYTHON, start_process

_WORTH_A_SERVER = 3  # starts in the same surroundings
_LONGEST_MESSAGE = 1 << 17


class ForkServers:
    """One for each environment, since Python and its libraries read theirs as they load."""

    def __init__(self):
        self._starts, self._servers, self._lock = Counter(), {}, threading.Lock()

    def start_process(self, requests, lifeline, output, env):
        settled = sorted(item for item in env.items() if not item[0].startswith("CK_LITE_"))
        key = repr((settled, sys.path, os.sched_getaffinity(0)))
        with self._lock:
            self._starts[key] += 1
            if self._starts[key] < _WORTH_A_SERVER:
                return start_process(requests, lifeline, output, env)
            if key not in self._servers:
                self._servers[key] = _start_server(env)
        reports, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            order = pickle.dumps((env, os.getcwd()))  # noqa: PTH109
            socket.send_fds(self._servers[key][0], [order], [requests, lifeline, output, theirs.fileno()])
        return _Forked(reports)

    def close(self):
        for orders, process in self._servers.values():
            with orders:
                orders.shutdown(socket.SHUT_RDWR)
            process.wait()


def _start_server(env):
    orders, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    code = "import sys; sys.path += [p for p in sys.argv[1:] if p not in sys.path]; import fork_server as s; s.serve()"
    with theirs, _unheard():  # or the simulated GPU's next point would depend on a process that it cannot watch
        command = [*PYTHON, "-c", code, *filter(None, sys.path)]
        return orders, subprocess.Popen(command, env=env, stdin=theirs, start_new_session=True)


class _Forked:
    """As much of a `Popen` as a worker needs."""

    def __init__(self, reports):
        self._reports, self._lock = reports, threading.Lock()
        self.pid, self.returncode = int(reports.recv(32)), None

    def poll(self, timeout=0):
        with self._lock:
            if self.returncode is None:
                waiting = select.poll()
                waiting.register(self._reports, select.POLLIN)
                if waiting.poll(timeout and timeout * 1e3):
                    with self._reports:
                        self.returncode = int(self._reports.recv(32))
        return self.returncode

    def wait(self, timeout=None):
        return self.poll(timeout)

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)


def serve():
    import ckrepo_modules.engine.session
    import ckrepo_modules.runners.opencl.trial  # noqa: F401
    from ckrepo_modules.device import worker_main

    del sys.modules[__name__]  # or a worker would take it for a user's code, and not stay for the next action
    orders = socket.socket(fileno=0)
    while (order := socket.recv_fds(orders, _LONGEST_MESSAGE, 4))[0]:
        if not os.fork():
            orders.detach()
            _become_worker(*pickle.loads(order[0]), *order[1])
            worker_main.serve()
        for descriptor in order[1]:
            os.close(descriptor)
        _reap()
    _reap()
    os._exit(0)


def _reap():
    """Ignoring SIGCHLD would do too, but their processor time would then not count as the tests'."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _become_worker(env, directory, requests, lifeline, output, reports):
    """Returns in a child. This process stays to report how that ended."""
    if child := os.fork():
        try:
            os.close(requests)
            os.close(lifeline)
            os.write(reports, b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        finally:
            os._exit(0)
    os.setsid()
    os.write(reports, b"%d" % os.getpid())
    nothing = os.open(os.devnull, os.O_RDONLY)
    for stream, descriptor in enumerate((nothing, output, output)):
        os.dup2(descriptor, stream)
    for descriptor in (nothing, output, reports):
        os.close(descriptor)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = [str(requests), str(lifeline)]
