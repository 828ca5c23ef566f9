"""Runs a built command in a directory of its own, and reads what it reports."""

import math
import os
import re
import shutil
import tempfile
import time
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ckrepo import timer
from ckrepo_modules.common.dependencies import UNSEEN, Dependencies, report
from ckrepo_modules.dataset.source import plain_files
from ckrepo_modules.device.work_directory import work_directory
from ckrepo_modules.device.worker import describe_exit
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.dtypes import Values
from ckrepo_modules.program.description.layout import import_roots, nested_root
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, ENV_PREFIX
from ckrepo_modules.program.runner import Job, PointFailure, Sample
from ckrepo_modules.runners.command.arguments import arguments_from, fill_in, missing_file_advice
from ckrepo_modules.runners.command.binary import binary_size
from ckrepo_modules.runners.command.build import Build
from ckrepo_modules.runners.command.expectations import (
    Results,
    check_nothing_missing,
)
from ckrepo_modules.runners.command.open_watcher import READ
from ckrepo_modules.runners.command.process import (
    Outcome,
    Watch,
    raise_if_disk_is_full,
    raise_if_told_of_full_disk,
    run_command,
)
from ckrepo_modules.runners.command.reports import for_one_pass, metrics_in_file, metrics_in_text, with_reported
from ckrepo_modules.runners.command.settings import STREAMS, Settings
from ckrepo_modules.runners.command.workspace import Workspace

_LOG_CHARACTERS = 8000
_WATCHED_MS = 2.0  # a run of less than this for each file that it opens is slowed too much by being watched
_FEW_OPENS = 50


class _ArrayFiles(dict[str, str]):
    """`{x}` is the path of a raw binary file of the array. This holds those that the command names."""

    def __init__(self, job: Job) -> None:
        self.arrays = job.variant.arrays

    def __missing__(self, name: str) -> str:
        if name not in self.arrays:
            raise KeyError(name)
        return self.setdefault(name, f"{name}.array")


class Invocation:
    """Its first run is watched, to learn what the command reads."""

    def __init__(self, job: Job, build: Build) -> None:
        self.job = job
        self.settings: Settings = (settings := job.variant.settings)
        self._scratch = tempfile.TemporaryDirectory(dir=work_directory())
        self.workspace = Workspace(Path(build.root), Path(self._scratch.name).resolve() / "run")
        self.directory = nested_root(self.workspace.root, job.variant.files)
        self._built = nested_root(Path(build.root), job.variant.files)
        self.results = Results(self.workspace, self.directory)
        self.files = _ArrayFiles(job)
        names: Mapping[str, Any] = ChainMap(self.files, job.names)  # type: ignore[arg-type]
        self.arguments = arguments_from(settings.command, names)
        self.preparations = [arguments_from(words, names) for words in settings.prepare]
        self.finishes = [arguments_from(words, names) for words in settings.finish]
        self.stdin = self.directory / fill_in(settings.stdin, names) if settings.stdin else None
        self.env = os.environ | {key: fill_in(value, names) for key, value in settings.env.items()}
        given = {name.removeprefix(ENV_PREFIX): job.params[name] for name in job.params if name.startswith(ENV_PREFIX)}
        self.env |= {name: str(value) for name, value in given.items()}
        if dataset := job.problem.dataset:
            whole = bool(re.search(r"dataset\.(directory|names)", repr((settings, job.variant.derived))))
            for name, source in plain_files(dataset, job.params, whole=whole).items():
                self.workspace.put(self.directory / name, partial(shutil.copyfile, source))
        # The copies of its own modules come first, so that each revision imports its own.
        if roots := import_roots((self.directory / name for name in job.variant.files), self.directory):
            self.env["PYTHONPATH"] = os.pathsep.join(filter(None, [*roots, self.env.get("PYTHONPATH")]))
        self.read: Dependencies = dict(build.read)
        self.was_watched, self._prepare_ms = False, 0.0

    def put_arrays(self, data: JobData) -> None:
        for name in {*self.files, *data.restored}:
            if self.job.variant.arrays[name].has_data:
                self.workspace.put(self.directory / self.files[name], data[name].tofile)
        unwritten = [self.files[name] for name in data.outputs if name not in data.restored]
        reports = [file for file in (self.settings.metrics, self.settings.timer_file) if isinstance(file, str)]
        for file in (*unwritten, *reports):
            self.workspace.leave_out(Path(os.path.normpath(self.directory / file)))

    def binary_size(self) -> dict[str, float]:
        is_built = self.settings.builds and "/" in self.arguments[0] and not self.arguments[0].startswith("/")
        return binary_size(self._built / self.arguments[0]) if is_built else {}

    @contextmanager
    def explained(self) -> Iterator[None]:
        """A failure inside it gets what the command printed as its log."""
        try:
            yield
        except PointFailure as failure:
            raise_if_disk_is_full(self.results.streams)
            printed = self.results.printed[-_LOG_CHARACTERS:] if (self.results.streams / "stdout").exists() else ""
            raise_if_told_of_full_disk(printed, self.job.variant.name)
            failure.log = failure.log or f"{printed}\n{self.results.errors[-_LOG_CHARACTERS:]}".strip()
            raise

    def run(self, passes: int, before: Callable[[], None]) -> Outcome:
        """`before` is called just before a launch that is not watched."""
        if self.settings.repeat_variable:
            self.env[self.settings.repeat_variable] = str(passes)
        return (not self.was_watched and self._launch_watched()) or self._launch(None, before)

    def sample_of(self, outcome: Outcome, passes: int) -> Sample:
        settings = self.settings
        if isinstance(settings.metrics, str):
            reported = metrics_in_file(self.directory, settings.metrics, self.job.params)
        else:
            text = f"{self.results.printed}\n{outcome.errors}" if settings.metrics else ""
            reported = metrics_in_text(settings.metrics, text)
        sample = {"time_ms": outcome.time_ms, "cpu_ms": outcome.cpu_ms, "peak_mb": outcome.peak_mb}
        untimed = {"prepare_ms": self._prepare_ms} if self.preparations or self.finishes else {}
        sample = with_reported(sample | untimed, reported)
        if settings.timer_file or settings.repeat_variable:
            has_timers = settings.timer_file and (self.directory / settings.timer_file).exists()
            timers = metrics_in_file(self.directory, str(settings.timer_file), self.job.params) if has_timers else {}
            sample = for_one_pass(sample, timers, passes)
        return sample | ({"passes": passes} if settings.repeat_variable else {})

    def _launch_watched(self) -> Outcome | None:
        """None if the run cannot count, since watching disturbed it."""
        watch, self.was_watched = Watch(self.workspace.root), True
        try:
            outcome = self._launch(watch, lambda: None)
        except PointFailure as failure:
            if not watch.hindered(self.results.errors):
                if not failure.fatal:
                    self._check_none_missed(watch)
                raise
            report(UNSEEN)
            watch.dependencies |= UNSEEN
            return None
        finally:
            self.read |= watch.dependencies
        self._check_none_missed(watch)
        return outcome if outcome.time_ms > _WATCHED_MS * outcome.opens or outcome.opens < _FEW_OPENS else None

    def _check_none_missed(self, watch: Watch) -> None:
        for path in watch.missed():
            name = os.path.relpath(path, self.directory)
            is_own = name not in (DESCRIPTION_FILE, *self.job.variant.files) and not path.name.startswith(".")
            if is_own and "__pycache__" not in name and (self.job.program.directory / name).is_file():
                raise PointFailure("crashed", f"it cannot read {name}; list that under 'files' in {DESCRIPTION_FILE}")

    def _launch(self, watch: Watch | None, before: Callable[[], None]) -> Outcome:
        started = time.perf_counter()
        with timer("restore files"):
            self.workspace.restore()
        for step in self.preparations:
            with timer(f"prepare {self.job.variant.name}"):
                self._check_status(run_command(step, self.directory, self.env, watch=watch), [0], "its 'prepare'")
            if self.settings.expect_stderr is None:
                check_nothing_missing(self.results)
        self._prepare_ms = (time.perf_counter() - started) * 1e3
        if self.stdin and watch:
            watch.note({str(self.stdin): READ})
        if self.stdin and (not os.access(self.stdin, os.R_OK) or self.stdin.is_dir()):
            name = str(self.stdin).removeprefix(f"{self.directory}/")
            raise PointFailure("launch_failed", f"its stdin {name} cannot be read")
        before()
        with timer(f"command {self.job.variant.name}"):
            stdout = self.results.streams / "stdout"
            outcome = run_command(
                self.arguments, self.directory, self.env, stdin=self.stdin, stdout=stdout, watch=watch
            )
        self._check_status(outcome, self.settings.exit_status, "it")
        if self.finishes:
            self._finish(watch)
            self.results.errors = outcome.errors
        return outcome

    def _finish(self, watch: Watch | None) -> None:
        started = time.perf_counter()
        for name in STREAMS:
            shutil.copyfile(self.results.path_of(name), self.directory / name)
        for step in self.finishes:
            with timer(f"finish {self.job.variant.name}"):
                self._check_status(run_command(step, self.directory, self.env, watch=watch), [0], "its 'finish'")
        self._prepare_ms += (time.perf_counter() - started) * 1e3

    def _check_status(self, outcome: Outcome, allowed: list[int], subject: str) -> None:
        self.results.errors = outcome.errors
        if outcome.code not in allowed:
            if errors := outcome.errors.strip():
                detail = f": {errors.splitlines()[-1][:200]}{missing_file_advice(self.job, errors)}"
            else:
                detail = "; if that is no failure, list it under 'exit_status'" * (
                    subject == "it" and outcome.code >= 0
                )
            raise PointFailure("crashed", f"{subject} {describe_exit(outcome.code)}{detail}")

    def read_array(self, name: str, data: JobData) -> Values:
        shape, dtype = data.layout(name)
        path, size = self.directory / self.files[name], math.prod(shape) * dtype.itemsize
        if not path.is_file() or path.stat().st_size != size:
            written = f"{path.stat().st_size:,}" if path.is_file() else "no"
            message = f"the file {{{name}}} has {written} bytes; {dtype} {list(shape)} takes {size:,}"
            raise PointFailure("wrong_result", message)
        return np.fromfile(path, dtype).reshape(shape)
