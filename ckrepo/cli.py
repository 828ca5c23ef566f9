"""The `ck-lite` command."""

import gc
import os
import sys

from ckrepo.dispatch import serve
from ckrepo.release import LOADED_AT
from ckrepo.terminal import say

# What a shell reports for a command that the signal ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main() -> int:
    gc.freeze()  # what the imports made lives to the end, so collections need not look at it, now or at exit
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status: int = serve(sys.argv[1:], default_out="con", started=LOADED_AT)["return"]
        sys.stdout.flush()
    except KeyboardInterrupt:
        say("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:  # as under `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    gc.freeze()  # the collections at exit would take a sixth of a plot's time
    return status
