"""Runs a built command in a directory of its own, and reads what it reports."""

import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ckrepo import CkError, timer
from ckrepo.documents import parse_json
from ckrepo_modules.common.metrics import BUILT_IN
from ckrepo_modules.common.point import RESERVED_COLUMNS
from ckrepo_modules.device.description import HOST
from ckrepo_modules.device.worker import describe_exit, work_directory
from ckrepo_modules.engine.buffers import evict_caches, open_context
from ckrepo_modules.program.data.arrays import JobData, Values
from ckrepo_modules.program.data.comparison import changed_input, judge, same_bytes
from ckrepo_modules.program.description.layout import nested_root
from ckrepo_modules.program.runner import Job, PointFailure, Sample, Trial, Verdict
from ckrepo_modules.runners.command.settings import (
    Settings,
    arguments_from,
    fill_in,
    fill_in_pattern,
    missing_file_advice,
)

MAX_OUTPUT_BYTES = 64 << 20  # of a longer output, patterns see the end
_LOG_CHARACTERS = 8000
_NOT_METRICS = RESERVED_COLUMNS - BUILT_IN.keys()
_MS_IN_UNIT = {"time_s": 1e3, "time_us": 1e-3, "time_ns": 1e-6}
_LAUNCHER = str(Path(__file__).with_name("launcher.py"))


class _ArrayFiles(dict[str, str]):
    """`{x}` is the path of a raw binary file of the array. This holds those that the command names."""

    def __init__(self, job: Job) -> None:
        self.arrays = job.variant.arrays

    def __missing__(self, name: str) -> str:
        if name not in self.arrays:
            raise KeyError(name)
        return self.setdefault(name, f"{name}.array")


class CommandTrial(Trial):
    def __init__(self, job: Job, data: JobData, built: Path) -> None:
        self.job, self.data = job, data
        self.settings: Settings = job.variant.settings
        self._scratch = tempfile.TemporaryDirectory(dir=work_directory())
        self._streams = Path(self._scratch.name)
        self.directory = nested_root(shutil.copytree(built, self._streams / "run", symlinks=True), job.variant.files)
        self.files = _ArrayFiles(job)
        names: Mapping[str, Any] = ChainMap(self.files, job.names)  # type: ignore[arg-type]
        self.arguments = arguments_from(self.settings.command, names)
        self.env = os.environ | {key: fill_in(value, names) for key, value in self.settings.env.items()}
        self.arguments[:1] = [self._find_program("".join(self.arguments[:1]))]
        for name in self.files:
            if not job.variant.arrays[name].is_written:
                data[name].tofile(self.directory / self.files[name])

    def _find_program(self, name: str) -> str:
        found = shutil.which(str(self.directory / name) if "/" in name else name, path=self.env.get("PATH"))
        if not found:
            beside = self.directory / name
            advice = f"; write ./{name}" if shutil.which(beside) else "; chmod +x it" if beside.is_file() else ""
            raise PointFailure("launch_failed", f"{name!r} is not found, or is not executable{advice}")
        return found

    def verify(self) -> Verdict:
        sample = self._run()
        for name in self.files:
            if not self.job.variant.arrays[name].is_written and not same_bytes(self._read_array(name), self.data[name]):
                raise changed_input(name)
        verdict = judge(self.data, sample, self._read_array, printed=self._printed("stdout"))
        return verdict._replace(verified=verdict.verified or bool(self.settings.expect or self.settings.expect_file))

    def outputs(self) -> dict[str, Values]:
        self._run()
        return {name: self._read_array(name) for name in self.data.outputs}

    def sample(self, count: int, *, cold_cache: bool) -> list[Sample]:
        return [self._run(cold_cache=cold_cache) for _ in range(count)]

    def _read_array(self, name: str) -> Values:
        shape, dtype = self.data.layout(name)
        path, size = self.directory / self.files[name], math.prod(shape) * dtype.itemsize
        if not path.is_file() or path.stat().st_size != size:
            written = f"{path.stat().st_size:,}" if path.is_file() else "no"
            raise self._failure(
                "wrong_result", f"the file {{{name}}} has {written} bytes; {dtype} {list(shape)} takes {size:,}"
            )
        return np.fromfile(path, dtype).reshape(shape)

    def _run(self, *, cold_cache: bool = False) -> Sample:
        self._clear_results()
        if cold_cache:
            evict_caches(open_context(HOST, self.job.device), self.data)
        with timer(f"command {self.job.variant.name}"):
            started, ended, code, cpu_ns, peak_bytes = self._launch()
        if code:
            errors = self._printed("stderr").strip()
            last_words = f": {errors.splitlines()[-1][:200]}" if errors else ""
            raise self._failure(
                "crashed", f"it {describe_exit(code)}{last_words}{missing_file_advice(self.job, errors)}"
            )
        sample = {"time_ms": (ended - started) / 1e6, "cpu_ms": cpu_ns / 1e6, "peak_mb": peak_bytes / 1e6}
        self._check_output()
        reported = self._reported_metrics()
        for name in sorted(reported.keys() & _MS_IN_UNIT):
            reported.setdefault("time_ms", reported[name] * _MS_IN_UNIT[name])
        if impossible := [name for name in ("time_ms", "wall_ms") if not 0 <= reported.get(name, 0) < math.inf]:
            raise self._failure("wrong_result", f"it reports {reported[impossible[0]]} as its {impossible[0]}")
        return sample | ({"wall_ms": sample["time_ms"]} if "time_ms" in reported else {}) | reported

    def _clear_results(self) -> None:
        """What the last repetition wrote must not pass for this one's."""
        for name in self.data.outputs:
            (self.directory / self.files[name]).unlink(missing_ok=True)
        for name in self.data.restored:
            self.data[name].tofile(self.directory / self.files[name])
        if isinstance(self.settings.metrics, str):
            (self.directory / self.settings.metrics).unlink(missing_ok=True)

    def _launch(self) -> list[int]:
        with (
            (self._streams / "stdout").open("wb") as stdout,
            (self._streams / "stderr").open("wb") as stderr,
            (self._streams / "report").open("w+b") as report,
        ):
            launcher = [sys.executable, "-I", "-S", _LAUNCHER, str(report.fileno()), *self.arguments]
            done = subprocess.run(
                launcher,
                cwd=self.directory,
                env=self.env,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[report.fileno()],
                check=False,
            )
        if done.returncode:
            raise self._failure("crashed", f"its parent process {describe_exit(done.returncode)}")
        return [int(number) for number in (self._streams / "report").read_bytes().split()]

    def _printed(self, stream: str) -> str:
        with (self._streams / stream).open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - MAX_OUTPUT_BYTES))
            return file.read().decode(errors="replace")

    def _failure(self, status: Any, message: str) -> PointFailure:
        log = "\n".join(self._printed(stream)[-_LOG_CHARACTERS:] for stream in ("stdout", "stderr"))
        return PointFailure(status, message, log.strip())

    def _check_output(self) -> None:
        pattern, file = fill_in_pattern(self.settings.expect or "", self.job.names), self.settings.expect_file
        if pattern and not re.search(pattern, self._printed("stdout"), re.MULTILINE):
            raise self._failure("wrong_result", f"its output does not match {pattern!r}")
        if file:
            texts = self._printed("stdout"), self.job.program.files[file].read_text("utf-8-sig", "replace")
            found, wanted = ([*(line.rstrip() for line in text.rstrip().splitlines()), "the end"] for text in texts)
            for number, (line, expected) in enumerate(zip(found, wanted, strict=False), 1):
                if line != expected:
                    raise self._failure(
                        "wrong_result", f"line {number} of its output is {line[:80]!r}; {file} has {expected[:80]!r}"
                    )

    def _reported_metrics(self) -> Sample:
        metrics = self.settings.metrics
        if isinstance(metrics, str):
            return self._metrics_in_file(metrics)
        text = f"{self._printed('stdout')}\n{self._printed('stderr')}" if metrics else ""
        reported = {}
        for name, pattern in metrics.items():
            try:
                reported[name] = float(re.findall(pattern, text, re.MULTILINE)[-1])
            except (IndexError, ValueError) as error:
                raise self._failure(
                    "wrong_result", f"its output has no number for {name} that matches {pattern!r}"
                ) from error
        return reported

    def _metrics_in_file(self, file: str) -> Sample:
        try:
            document = parse_json((self.directory / file).read_bytes(), file)
        except (OSError, CkError) as error:
            raise self._failure(
                "wrong_result", f"it left no readable {file}: {getattr(error, 'strerror', error)}"
            ) from error
        if not isinstance(document, dict):
            raise self._failure("wrong_result", f'{file} must hold names and numbers, such as {{"time_ms": 1.5}}')
        reported = {}
        for name, value in document.items():
            if name not in self.job.params and name not in _NOT_METRICS:  # a report often repeats its arguments
                with suppress(TypeError, ValueError, OverflowError):
                    reported[name] = float(value)
        if "time_ms" in document.keys() - reported.keys():
            raise self._failure("wrong_result", f"time_ms in {file} is {str(document['time_ms'])[:40]!r}, not a number")
        return reported
