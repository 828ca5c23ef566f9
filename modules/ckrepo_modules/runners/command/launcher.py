"""Runs commands for a worker, one at a time, and reports what each used. Requests and replies are in `marshal`.

It is a script of its own, run with no site packages, because a child's peak memory starts from
the size of the process that forked it, and a worker is large. Orphans pass to it, so it can wait for all
that a command started.
"""

import _signal  # type: ignore[import-not-found]
import ctypes
import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False  # more imports would make this process larger
if TYPE_CHECKING:
    from collections.abc import Callable

_PR_SET_CHILD_SUBREAPER = 36
_KEPT_ERROR_BYTES = 64 << 20
_REPORT_SECONDS = 0.05  # a command that hangs is killed, so what it has opened is reported on the way
_WRITE_ANEW = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_IGNORED = _signal.SIGPIPE, _signal.SIGXFSZ  # by Python, and a child would inherit that
_REQUESTS = 0  # the descriptor; it closes when the worker ends


class Launcher:
    def __init__(self) -> None:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)

    def run(
        self, arguments: list[str], directory: str, env: dict[str, str], stdin: str, stdout: str | None,
        watched: bool, waits: bool,
    ) -> tuple[object, ...]:  # fmt: skip
        """With no `stdout`, that goes with standard error, which is a pipe so that a full disk loses no message."""
        watcher = None
        if watched:
            from open_watcher import OpenWatcher  # type: ignore[import-not-found]

            watcher = OpenWatcher()
        (errors, errors_end), (notes, notes_end) = os.pipe(), os.pipe()
        child, streams = 0, []
        try:
            os.chdir(directory)
            streams.append(os.open(stdin, os.O_RDONLY))
            streams.append(os.open(stdout, _WRITE_ANEW, 0o666) if stdout else os.dup(errors_end))
            if watcher is None:
                child = _spawn(arguments, env, [*streams, errors_end], notes_end)
            elif (child := os.fork()) == 0:
                _execute_watched(arguments, env, [*streams, errors_end], notes_end, watcher.install)
        except (OSError, ValueError) as error:
            _note_failure(notes_end, error)
        os.chdir("/")
        for descriptor in streams:
            os.close(descriptor)
        os.close(notes_end)
        os.set_blocking(errors, False)
        poll = select.poll()
        for descriptor in (_REQUESTS, self.child_ended, errors, *(watcher.attach() if watcher and child else ())):
            poll.register(descriptor, select.POLLIN)
        code, cpu_seconds, peak_kb, printed, report_at = None, 0.0, 0, bytearray(), time.monotonic() + _REPORT_SECONDS
        try:
            while child and (code is None or waits):
                for descriptor, event in poll.poll(_REPORT_SECONDS * 1e3 if watcher else None):
                    if descriptor == _REQUESTS:
                        raise EOFError
                    if descriptor == errors:
                        _drain(errors, printed)
                    elif descriptor == self.child_ended:
                        os.read(descriptor, 4096)
                    elif watcher and event & select.POLLIN:
                        watcher.answer()
                    else:
                        poll.unregister(descriptor)
                if watcher and watcher.fresh and time.monotonic() > report_at:
                    _reply("opened", watcher.take())
                    report_at = time.monotonic() + _REPORT_SECONDS
                while (reaped := os.wait4(-1, os.WNOHANG))[0]:
                    process, status, usage = reaped
                    cpu_seconds += usage.ru_utime + usage.ru_stime
                    peak_kb = max(peak_kb, usage.ru_maxrss)
                    if process == child:
                        code = os.waitstatus_to_exitcode(status)
        except ChildProcessError:
            pass
        ended = time.monotonic_ns()
        _end_descendants()
        _drain(errors, printed)
        started, *failure = map(int, os.read(notes, 100).split() or [b"0"])
        for descriptor in (errors, errors_end, notes):
            os.close(descriptor)
        if watcher:
            _reply("opened", watcher.take())
            watcher.close()
        used = (ended - started) / 1e6, cpu_seconds * 1e3, peak_kb * 1024 / 1e6
        return code, failure[-1] if failure else 0, *used, bytes(printed), watcher.count if watcher else 0


def _spawn(arguments: list[str], env: dict[str, str], streams: list[int], notes: int) -> int:
    """After a fork, tearing down the copy of Python would count towards the command's time."""
    actions = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(streams)]
    os.write(notes, b"%d " % time.monotonic_ns())
    return os.posix_spawn(arguments[0], arguments, env, file_actions=actions, setsigdef=_IGNORED)


def _execute_watched(
    arguments: list[str], env: dict[str, str], streams: list[int], notes: int, install: "Callable[[], object]"
) -> None:
    """In a forked child, which alone can install the watch. It does not return."""
    try:
        for target, source in enumerate(streams):
            os.dup2(source, target)
        for number in _IGNORED:
            _signal.signal(number, _signal.SIG_DFL)
        install()
        os.write(notes, b"%d " % time.monotonic_ns())
        os.execve(arguments[0], arguments, env)
    except (OSError, ValueError) as error:
        _note_failure(notes, error)
    finally:
        os._exit(127)


def _note_failure(notes: int, error: Exception) -> None:
    os.write(notes, b"0 %d" % (getattr(error, "errno", None) or 22))


def _drain(pipe: int, kept: bytearray) -> None:
    try:
        kept += os.read(pipe, 1 << 20)
    except BlockingIOError:
        return
    del kept[:-_KEPT_ERROR_BYTES]


def _end_descendants() -> None:
    """The children of each one that is killed pass to this process in turn."""
    try:
        while True:
            os.waitpid(-1, os.WNOHANG)
            for process in [int(name) for name in os.listdir("/proc") if name.isdigit() and _is_child(name)]:  # noqa: PTH208
                os.kill(process, _signal.SIGKILL)
                os.waitpid(process, 0)
    except (ChildProcessError, PermissionError):
        return


def _is_child(process: str) -> bool:
    try:
        with open(f"/proc/{process}/stat", "rb") as status:  # noqa: PTH123
            return int(status.read().rpartition(b")")[2].split()[1]) == os.getpid()
    except (OSError, IndexError):
        return False


def _reply(kind: str, value: object) -> None:
    sys.stdout.buffer.write(marshal.dumps((kind, value)))  # type: ignore[arg-type]
    sys.stdout.buffer.flush()


def main() -> None:
    sys.path.append(__file__.rpartition("/")[0])
    launcher = Launcher()
    try:
        while True:
            _reply("ended", launcher.run(*marshal.loads(marshal.load(sys.stdin.buffer))))
    except (EOFError, BrokenPipeError):
        _end_descendants()
        os._exit(0)


if __name__ == "__main__":
    main()
