"""A worker process, from the inside."""

import gc
import os
import resource
import sys
import traceback
from importlib import import_module
from multiprocessing.connection import Connection

from ckrepo.errors import CkError, describe_os_error
from ckrepo.timers import collect_timers, timer
from ckrepo_modules.common import python_reads
from ckrepo_modules.common.dependencies import reporting_to
from ckrepo_modules.common.user_code import forget_user_code
from ckrepo_modules.device.keeper import children_of, fork_worker
from ckrepo_modules.device.worker import PointFailure, Server, idle_helpers, started_with

_server = Server()
_connections: list[Connection] = []  # to the parent; none where the worker is simulated


def serve() -> None:
    requests, lifeline = map(int, sys.argv[1:3])
    for descriptor in (requests, lifeline):
        os.set_inheritable(descriptor, False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))  # crashes are routine
    fork_worker(requests, lifeline)
    started_with.update(os.environ)
    python_reads.owns_threads.set()
    gc.set_threshold(20_000)  # most objects come from imports, and live to the end
    _connections.append(connection := Connection(requests))
    while True:
        try:
            function, arguments, fine_grained = connection.recv()
        except (EOFError, OSError):
            os._exit(0)
        with collect_timers(fine_grained=fine_grained) as timers, reporting_to(lambda read: connection.send((read,))):
            value, error = _answer(function, arguments)
        connection.send((value, error, timers.rows()))


def load(module: str) -> None:
    with timer("load libraries"):
        import_module(module)


def in_worker() -> bool:
    return bool(_connections)


def begin_step(name: str, seconds: float) -> None:
    """Tell the parent what the present call does next, and how long that may take."""
    for connection in _connections:
        connection.send((name, seconds))


def renew_step() -> None:
    """Let the present step's time start again, for another build or launch."""
    for connection in _connections:
        connection.send(())


def _answer(function: str, arguments: tuple[object, ...]) -> tuple[object, Exception | None]:
    try:
        return _server.answer(function, arguments), None
    except PointFailure as failure:
        return None, failure
    except CkError as error:
        return None, CkError(str(error))
    except MemoryError as error:
        return None, PointFailure("launch_failed", f"the host ran out of memory: {error}", fatal=True)
    except OSError as error:
        return None, CkError(describe_os_error(error))
    except Exception:
        return None, RuntimeError(f"a fault in the worker process:\n{traceback.format_exc()}")


def start_afresh() -> bool:
    """Free what the action left. False if the process imported code that the user may edit before the next one."""
    clean = _server.hosted is None or _server.hosted.close()
    _server.hosted = None
    forget_user_code()
    files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    paths = (file for file in files if isinstance(file, str) and "/" in file)  # torch makes some names up
    return clean and not _left_processes() and all(map(_is_settled, paths))


def _is_settled(path: str) -> bool:
    return python_reads.is_installed(path) or path.startswith(python_reads.CK_LITE)


def _left_processes() -> bool:
    """Whether something that was started here still runs, such as a command's background job."""
    return bool(set(children_of(os.getpid(), os.getppid())) - {os.getpid(), *idle_helpers})
