"""Runs one command through this process's launcher, and turns the files that it opened into dependencies."""

import errno
import marshal
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from ckrepo.errors import NO_ROOM
from ckrepo_modules.common.dependencies import (
    NOT_FILES,
    UNKNOWN,
    UNSEEN,
    Dependencies,
    report,
    source_of,
    state_of,
    variables_named,
)
from ckrepo_modules.device.worker import describe_exit, idle_helpers
from ckrepo_modules.program.runner import PointFailure
from ckrepo_modules.runners.command.open_watcher import EXECUTE, OWN, READ, WRITE

_LAUNCHER = str(Path(__file__).with_name("launcher.py"))
_LONGEST_SCRIPT = 1 << 20
_MOST_FILES = 20_000  # to check more would take longer than to measure again
_FULL_BYTES = 64 << 10

_own = threading.local()


class Outcome(NamedTuple):
    """The times and the memory cover all that the command started. `opens` counts the calls that were watched."""

    code: int
    time_ms: float
    cpu_ms: float
    peak_mb: float
    errors: str
    opens: int


@dataclass
class Watch:
    """What the commands that it is given to have opened. Files below `root` are no dependencies."""

    root: Path
    opened: dict[str, int] = field(default_factory=dict)
    dependencies: Dependencies = field(default_factory=dict)
    started: int = field(default_factory=time.time_ns)

    def note(self, opened: Mapping[str, int]) -> None:
        found: Dependencies = {}
        inside = f"{self.root.resolve()}/"
        for path, how in opened.items():
            how = self.opened[path] = self.opened.get(path, 0) | how
            if not path or len(self.dependencies) + len(found) > _MOST_FILES:
                found |= UNSEEN
            elif (
                how
                and not how & OWN
                and not f"{os.path.normpath(path)}/".startswith((inside, *NOT_FILES, "/dev/fd/", "/dev/std"))
            ):
                found |= self._dependencies_of(path, how)
        self.dependencies |= found
        report(found)

    def _dependencies_of(self, path: str, how: int) -> Dependencies:
        if "/__pycache__" in (source := source_of(path)):
            return {}
        state, is_changed = state_of(source), False
        with suppress(OSError):
            status = os.stat(source)  # noqa: PTH116
            is_changed = stat.S_ISREG(status.st_mode) and status.st_ctime_ns > self.started
        names = [f"which {os.path.basename(path)}"] if how & EXECUTE else []  # noqa: PTH119
        names += [f"${name}" for name in _variables_of_script(source, how)]
        return {source: UNKNOWN if is_changed else state} | {name: state_of(name) for name in names}

    def missed(self) -> Iterator[Path]:
        """The files below `root` that were wanted for reading, and are not there."""
        for path, how in self.opened.items():
            if (
                how & READ
                and not how & WRITE
                and path.startswith(f"{self.root.resolve()}/")
                and not os.path.lexists(path)
            ):
                yield Path(os.path.normpath(path))

    def hindered(self, errors: str) -> bool:
        """Whether watching may have caused a failure: it keeps `sudo` from its rights, and a signal can end a pause."""
        programs = (Path(path) for path, how in self.opened.items() if how & EXECUTE and os.access(path, os.X_OK))
        is_privileged = any(path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID) for path in programs)
        return is_privileged or os.strerror(errno.EINTR) in errors


def _variables_of_script(path: str, how: int) -> set[str]:
    """Those that a script outside the program expands, such as a wrapper that picks a compiler."""
    if how & EXECUTE or path.endswith(".sh"):
        with suppress(OSError), open(path, "rb") if os.path.isfile(path) else BytesIO() as file:  # noqa: PTH113, PTH123
            if path.endswith(".sh") or file.read(2) == b"#!":
                expanded = b" ".join(re.findall(rb"\$\{?(\w+)", file.read(_LONGEST_SCRIPT)))
                return variables_named(expanded) - {"PATH"}  # what that finds is noted by itself
    return set()


def find_program(name: str, directory: Path, env: Mapping[str, str]) -> str:
    found = shutil.which(str(directory / name) if "/" in name else name, path=env.get("PATH"))
    if not found:
        beside = directory / name
        advice = f"; write ./{name}" if shutil.which(beside) else "; chmod +x it" if beside.is_file() else ""
        raise PointFailure("launch_failed", f"{name!r} is not found, or is not executable{advice}")
    return found


def run_command(
    arguments: list[str],
    directory: Path,
    env: Mapping[str, str],
    *,
    stdin: Path | None = None,
    stdout: Path | None = None,
    watch: Watch | None = None,
    waits: bool = True,
) -> Outcome:
    """With no `stdout`, that joins the errors. What it leaves running is waited for if it `waits`, and else ended."""
    name = "".join(arguments[:1])
    if watch:
        watch.dependencies |= (lookup := {key: state_of(key) for key in [f"which {name}"] if "/" not in name})
        report(lookup)
        watch.note({str(directory / name): READ} if "/" in name else {})
    program = find_program(name, directory, env)
    request = [program, *arguments[1:]], str(directory), dict(env), str(stdin or os.devnull), stdout and str(stdout)
    code, failure, time_ms, cpu_ms, peak_mb, errors, opens = _ask((*request, bool(watch), waits), watch)
    if failure in NO_ROOM:
        raise OSError(failure, os.strerror(failure), str(directory))
    if failure:
        advice = {errno.ENOEXEC: "; a script needs a first line such as #!/bin/sh"}.get(failure, "")
        raise PointFailure("launch_failed", f"cannot start {name!r}: {os.strerror(failure)}{advice}")
    outcome = Outcome(code, time_ms, cpu_ms, peak_mb, errors.decode(errors="replace"), opens)
    raise_if_told_of_full_disk(outcome.errors, name)
    return outcome


def _ask(request: tuple[Any, ...], watch: Watch | None) -> Any:
    launcher = getattr(_own, "launcher", None)
    if not launcher or launcher.poll() is not None:
        arguments = [sys.executable, "-I", "-S", _LAUNCHER]
        launcher = _own.launcher = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/")
        idle_helpers.add(launcher.pid)
    assert launcher.stdin and launcher.stdout
    try:
        launcher.stdin.write(marshal.dumps(marshal.dumps(request)))
        launcher.stdin.flush()
        while (reply := marshal.load(launcher.stdout))[0] == "opened" and watch:
            watch.note(reply[1])
    except BaseException as error:
        launcher.communicate()  # it ends the command once its input closes
        if isinstance(error, EOFError | BrokenPipeError):
            message = f"its parent process {describe_exit(launcher.returncode)}"
            raise PointFailure("crashed", message, fatal=True) from error
        raise
    return reply[1]


def raise_if_told_of_full_disk(printed: str, name: str) -> None:
    """A full disk is no property of a configuration, so it must not become a failed point."""
    for number in NO_ROOM:
        if re.search(os.strerror(number), printed, re.IGNORECASE):
            raise OSError(number, os.strerror(number), f"a file that {name} writes")


def raise_if_disk_is_full(directory: Path) -> None:
    """After a failure: not every program checks its writes, or says why it gives up."""
    for folder in (directory, tempfile.gettempdir()):
        with suppress(FileNotFoundError):
            disk = os.statvfs(folder)
            if (disk.f_blocks and disk.f_bavail * disk.f_frsize < _FULL_BYTES) or (disk.f_files and not disk.f_favail):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
