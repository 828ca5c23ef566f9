"""Checks what one run of a command printed and wrote against what its variant expects."""

import filecmp
import os
import re
from itertools import zip_longest
from pathlib import Path

from ckrepo_modules.program.runner import Job, PointFailure
from ckrepo_modules.runners.command.arguments import fill_in, fill_in_pattern
from ckrepo_modules.runners.command.settings import STREAMS, Settings
from ckrepo_modules.runners.command.workspace import Workspace

MAX_OUTPUT_BYTES = 64 << 20  # of a longer output, patterns see the end
_MISSING = re.compile(
    r"^(?!.*\.so\b).*(No such file|: (command )?not found$|: Permission denied$).*"
    r"|^(.*: +\d+ )?(Segmentation fault|Bus error|Illegal instruction|Floating point exception|Aborted|Killed)"
    r"( +\(core dumped\).*|  .*)?$|^Traceback \(most recent call last\):$",
    re.MULTILINE,
)
_FIRST_NUMBER, _LAST_NUMBER = re.compile(r"\d"), re.compile(r"(?<![\w.\\])\d+\Z")


class Results:
    """Where a run's output is: its streams beside the workspace, under their names, and its files in `directory`."""

    def __init__(self, workspace: Workspace, directory: Path) -> None:
        self.streams, self.directory, self._workspace = workspace.root.parent, directory, workspace
        self.errors = ""

    @property
    def printed(self) -> str:
        with (self.streams / "stdout").open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - MAX_OUTPUT_BYTES))
            return file.read().decode(errors="replace")

    def path_of(self, name: str) -> Path:
        if name == "stderr":
            (self.streams / name).write_text(self.errors, "utf-8")
        path = (self.streams if name in STREAMS else self.directory) / name
        if not path.is_file() or self._workspace.is_untouched(path):
            raise PointFailure("wrong_result", f"it does not write the file {name}")
        return path


def title_of(name: str) -> str:
    return {"stdout": "its output", "stderr": "its standard error"}.get(name, f"its {name}")


def check_expected(job: Job, results: Results) -> None:
    settings: Settings = job.variant.settings
    for stream, template in zip(STREAMS, (settings.expect, settings.expect_stderr), strict=True):
        pattern = fill_in_pattern(template or "", job.names)
        text = results.printed if pattern and stream == "stdout" else results.errors
        if pattern and not re.search(_with_whole_numbers(pattern), text, re.MULTILINE):
            is_part = re.search(pattern, text, re.MULTILINE)
            advice = ", except in a part of a longer number" if is_part else ""
            raise PointFailure("wrong_result", f"{title_of(stream)} does not match {pattern!r}{advice}")
    for name, file in settings.expect_files.items():
        check_same(name := fill_in(name, job.names), results.path_of(name), job.program.files[file], file)


def _with_whole_numbers(pattern: str) -> str:
    """`0 errors` is not in `10 errors`, nor `error 0` in `error 0.5`. The decimals of `3\\.14` may go on."""
    start = r"(?<!\d)(?<!\d\.)" if _FIRST_NUMBER.match(pattern) else ""
    return start + pattern + (r"(?!\d|\.\d*[1-9])" if _LAST_NUMBER.search(pattern) else "")


def can_fail(pattern: str | None) -> bool:
    """`.*` and `PASS|` match whatever is printed."""
    return not all(re.search(pattern or "", text, re.MULTILINE) for text in ("", "\0"))


def check_nothing_missing(results: Results) -> None:
    """A pipeline has the status of its last part, and a script goes on after an error."""
    if complaint := _MISSING.search(results.errors):
        advice = "if that does no harm, say what is expected there with 'expect_stderr'"
        raise PointFailure("crashed", f"part of it did not run: {complaint[0][:200]}; {advice}")


def check_same(name: str, found: Path, wanted: Path, source: str) -> None:
    """Text may differ in white space at the ends of lines; anything else must have the same bytes."""
    filecmp.clear_cache()
    if filecmp.cmp(found, wanted, shallow=False):
        return
    title = title_of(name)
    texts = [_as_text(path.read_bytes()) for path in (found, wanted)]
    if texts[0] is None or texts[1] is None:
        sizes = f"{found.stat().st_size:,} and {wanted.stat().st_size:,} bytes"
        raise PointFailure("wrong_result", f"{title} differs from {source} ({sizes})")
    lines = ([line.rstrip(" \t\r") for line in (text or "").rstrip(" \t\r\n").split("\n")] for text in texts)
    for number, pair in enumerate(zip_longest(*lines), 1):
        if pair[0] != pair[1]:
            line, expected = ("the end" if one is None else repr(one[:80]) for one in pair)
            raise PointFailure("wrong_result", f"line {number} of {title} is {line}; {source} has {expected}")


def _as_text(content: bytes) -> str | None:
    return None if b"\0" in content else content.decode("utf-8-sig", "backslashreplace")
