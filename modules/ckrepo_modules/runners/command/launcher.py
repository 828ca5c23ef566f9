"""Runs a command once and reports what it used: `launcher.py REPORT_FD PROGRAM ARGUMENT...`.

It is a script of its own, run with no site packages, because a child's peak memory starts from
the size of the process that forked it, and a worker is large.
"""

import os
import sys
import time


def main() -> None:
    report, arguments = int(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(report, False)
    if (child := os.fork()) == 0:
        import _signal  # type: ignore[import-not-found]

        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these, and a child inherits that
            _signal.signal(number, _signal.SIG_DFL)
        os.write(report, b"%d " % time.monotonic_ns())
        os.execv(arguments[0], arguments)
    _, status, usage = os.wait4(child, 0)
    ended = time.monotonic_ns()
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cpu_ns = (usage.ru_utime + usage.ru_stime) * 1e9
    os.write(report, b"%d %d %d %d" % (ended, os.waitstatus_to_exitcode(status), cpu_ns, peak_bytes))


if __name__ == "__main__":
    main()
