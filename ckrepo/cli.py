"""The `ck-lite` command."""

import gc
import os
import signal
import sys

from ckrepo.dispatch import serve
from ckrepo.release import LOADED_AT
from ckrepo.terminal import say

# What a shell reports for a command that the signal ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _Terminated(KeyboardInterrupt):
    """A signal that ends the command as Ctrl-C does, so that what is finished gets sealed."""


def _terminate(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    raise _Terminated(number)


def _prepare_process() -> None:
    if (
        sys.getfilesystemencoding() == "ascii" and "-Xutf8" not in sys.orig_argv
    ):  # the names in a shared repository are UTF-8
        os.execv(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]])
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # it is closed, and the next file to be opened would take its place
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), "r+", encoding="utf-8"))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # not under nohup
            signal.signal(number, _terminate)


def main() -> int:
    gc.freeze()  # what the imports made lives to the end, so collections need not look at it, now or at exit
    _prepare_process()
    try:
        status: int = serve(sys.argv[1:], default_out="con", started=LOADED_AT)["return"]
        sys.stdout.flush()
    except KeyboardInterrupt as stop:
        say("interrupted")
        if isinstance(stop, _Terminated):
            signal.raise_signal(stop.args[0])
        return _INTERRUPTED
    except OSError as error:  # stdout is full, or closed as under `| head`; Python would fail again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        say(f"error: cannot write the output: {error.strerror}")
        return 1
    gc.freeze()  # the collections at exit would take a sixth of a plot's time
    return status
