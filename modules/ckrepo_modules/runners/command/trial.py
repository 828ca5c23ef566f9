"""Runs a built command in a directory of its own, and checks each repetition."""

import math
import os
import re
import shutil
import tempfile
import time
import zlib
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ckrepo import CkError, timer
from ckrepo_modules.common import python_reads
from ckrepo_modules.common.dependencies import UNSEEN, Dependencies, report
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.dataset.source import plain_files
from ckrepo_modules.device.description import HOST
from ckrepo_modules.device.work_directory import work_directory
from ckrepo_modules.device.worker import describe_exit
from ckrepo_modules.device.worker_main import renew_step
from ckrepo_modules.engine.buffers import evict_caches, open_context
from ckrepo_modules.program.data.arrays import JobData, Store, Values
from ckrepo_modules.program.data.comparison import changed_input, judge, same_bytes
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.description.layout import import_roots, nested_root
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, ENV_PREFIX
from ckrepo_modules.program.runner import Job, PointFailure, Sample, Trial, Verdict, runner_of
from ckrepo_modules.runners.command.binary import binary_size
from ckrepo_modules.runners.command.build import Build
from ckrepo_modules.runners.command.expectations import (
    Results,
    can_fail,
    check_expected,
    check_nothing_missing,
    check_same,
)
from ckrepo_modules.runners.command.open_watcher import READ
from ckrepo_modules.runners.command.passes import LONG_ENOUGH_MS, remembered_passes, repeats_its_work
from ckrepo_modules.runners.command.process import (
    Outcome,
    Watch,
    raise_if_disk_is_full,
    raise_if_told_of_full_disk,
    run_command,
)
from ckrepo_modules.runners.command.reports import for_one_pass, metrics_in_file, metrics_in_text, with_reported
from ckrepo_modules.runners.command.settings import (
    STREAMS,
    Settings,
    arguments_from,
    baseline_of,
    fill_in,
    missing_file_advice,
)
from ckrepo_modules.runners.command.unoptimised import (
    Outputs,
    Unoptimised,
    digest_of_outputs,
    outputs_of,
    unoptimised_job,
)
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


class CommandTrial(Trial):
    """Its first run is watched, to learn what the command reads."""

    def __init__(self, job: Job, data: JobData, build: Build) -> None:
        self.job, self._timed_data = job, data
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
        self._passes = _whole(given[name], name) if (name := settings.repeat_variable) and name in given else None
        self._unoptimised = [fill_in(name, job.names) for name in settings.same_as_unoptimised]
        if dataset := job.problem.dataset:
            whole = bool(re.search(r"dataset\.(directory|names)", repr((settings, job.variant.derived))))
            for name, source in plain_files(dataset, job.params, whole=whole).items():
                self.workspace.put(self.directory / name, partial(shutil.copyfile, source))
        # The copies of its own modules come first, so that each revision imports its own.
        if roots := import_roots((self.directory / name for name in job.variant.files), self.directory):
            self.env["PYTHONPATH"] = os.pathsep.join(filter(None, [*roots, self.env.get("PYTHONPATH")]))
        self.read: Dependencies = dict(build.read)
        self._was_watched, self._prepare_ms = False, 0.0
        self._compared = [fill_in(name, job.names) for name in settings.same_as_baseline if not job.variant.baseline]
        patterns = can_fail(settings.expect) or can_fail(settings.expect_stderr)
        self._has_expectations = patterns or bool(settings.expect_files)
        is_judged = job.program.spec.check or job.program.spec.reference
        self.checks = ["every run"] if self._has_expectations or is_judged else []
        self.load(data)

    def load(self, data: JobData) -> bool:
        self.data, self.passed = data, None
        for name in {*self.files, *data.restored}:
            if self.job.variant.arrays[name].has_data:
                self.workspace.put(self.directory / self.files[name], data[name].tofile)
        unwritten = [self.files[name] for name in data.outputs if name not in data.restored]
        reports = [file for file in (self.settings.metrics, self.settings.timer_file) if isinstance(file, str)]
        for file in (*unwritten, *reports):
            self.workspace.leave_out(Path(os.path.normpath(self.directory / file)))
        return True

    def verify(self) -> Verdict:
        with self._explained():
            # If the baseline prints nothing, a command that does nothing would equal it.
            is_compared = any(self._baseline().path_of(name).stat().st_size for name in self._compared)
            counts = self.settings.repeat_variable and not self._passes
            verdict = self._judge(self._first_run() if counts else self._run())
        verified = verdict.verified or self._has_expectations or is_compared
        self.checks = ["every run"] if verified else self.checks
        is_built = self.settings.builds and "/" in self.arguments[0] and not self.arguments[0].startswith("/")
        metrics = verdict.metrics | (binary_size(self._built / self.arguments[0]) if is_built else {})
        return verdict._replace(metrics=metrics, verified=verified, remark="" if verified else verdict.remark)

    def sample(self, count: int, *, cold_cache: bool) -> list[Sample]:
        with self._explained():
            return [self._judge(self._run(cold_cache=cold_cache)).sample for _ in range(count)]

    def sample_and_check(self, count: int, *, cold_cache: bool) -> list[Sample]:
        return self.sample(count, cold_cache=cold_cache)

    def outputs(self) -> dict[str, Values]:
        with self._explained():
            self._run()
            python_reads.add(self.read)  # as a reference, it serves other jobs too
            return {name: self._read_array(name) for name in self.data.outputs}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except PointFailure as failure:
            raise_if_disk_is_full(self.results.streams)
            printed = self.results.printed[-_LOG_CHARACTERS:] if (self.results.streams / "stdout").exists() else ""
            raise_if_told_of_full_disk(printed, self.job.variant.name)
            failure.log = failure.log or f"{printed}\n{self.results.errors[-_LOG_CHARACTERS:]}".strip()
            raise

    def _run(self, *, cold_cache: bool = False) -> Sample:
        if self.settings.repeat_variable:
            self.env[self.settings.repeat_variable] = str(self._passes or 1)
        outcome = (not self._was_watched and self._launch_watched()) or self._launch(None, cold_cache)
        settings, spec = self.settings, self.job.program.spec
        compares = spec.reference or spec.check or settings.expect_files or self._compared
        if settings.expect_stderr is None and not compares:
            check_nothing_missing(self.results)
        if self.data is self._timed_data:  # what is expected holds for the inputs of the seed
            check_expected(self.job, self.results)
            for name in self._compared:
                check_same(name, self.results.path_of(name), self._baseline().path_of(name), "the baseline's")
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
            sample = for_one_pass(sample, timers, self._passes or 1)
        return sample | ({"passes": self._passes or 1} if settings.repeat_variable else {})

    def _launch_watched(self) -> Outcome | None:
        """None if the run cannot count, since watching disturbed it."""
        watch, self._was_watched = Watch(self.workspace.root), True
        try:
            outcome = self._launch(watch, False)
        except PointFailure:
            if not watch.hindered(self.results.errors):
                raise
            report(UNSEEN)
            watch.dependencies |= UNSEEN
            return None
        finally:
            self.read |= watch.dependencies
        for path in watch.missed():
            name = os.path.relpath(path, self.directory)
            is_own = name not in (DESCRIPTION_FILE, *self.job.variant.files) and not path.name.startswith(".")
            if is_own and "__pycache__" not in name and (self.job.program.directory / name).is_file():
                raise PointFailure("crashed", f"it cannot read {name}; list that under 'files' in {DESCRIPTION_FILE}")
        return outcome if outcome.time_ms > _WATCHED_MS * outcome.opens or outcome.opens < _FEW_OPENS else None

    def _launch(self, watch: Watch | None, cold_cache: bool) -> Outcome:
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
            raise PointFailure("launch_failed", f"its stdin {name} cannot be read{missing_file_advice(self.job, name)}")
        if cold_cache:
            evict_caches(open_context(HOST, self.job.device), self.data)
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

    def _judge(self, sample: Sample) -> Verdict:
        """Outputs that have passed before need no second look."""
        if not sample["time_ms"]:  # not refused sooner, since the runs that count passes may be that short
            advice = "print more digits, use a finer clock or do more work"
            raise PointFailure("wrong_result", f"it reports 0.0 as its time_ms; {advice}")
        with timer("verify"):
            for name, file in self.files.items():
                path, is_input = self.directory / file, not self.job.variant.arrays[name].is_written
                may_differ = is_input and not self.workspace.is_untouched(path)
                if may_differ and not (path.is_file() and same_bytes(self._read_array(name), self.data[name])):
                    raise changed_input(name)
            arrays = {name: self._read_array(name) for name in self.data.outputs}
            checksums = [zlib.crc32(values.reshape(-1).view("u1").data) for values in arrays.values()]
            offered: dict[str, Any] = {}
            if self.job.program.spec.check:
                offered = {"stdout": self.results.printed, "stderr": self.results.errors, "directory": self.directory}
                written = (file for path in self.workspace.written() for file in (path, *path.rglob("*")))
                checksums += [zlib.crc32(f"{offered['stdout']}\0{offered['stderr']}".encode())]
                checksums += [zlib.crc32(file.read_bytes()) for file in written if file.is_file()]
            found = outputs_of(self.results, self._unoptimised if self.data is self._timed_data else [])
            checksums += digest_of_outputs(found)
        if checksums and checksums == self.passed:
            return Verdict(sample, {}, verified=True)
        verdict = judge(self.data, sample, arrays.__getitem__, printed=offered)
        if found:
            doubt = self._check_against_unoptimised(found)
            verdict = verdict._replace(verified=verdict.verified or not doubt, remark=doubt and f"unchecked: {doubt}")
        self.passed = checksums
        return verdict

    def _run_aside(self, passes: int | None) -> Sample:
        """A run that is no sample, and has a time limit of its own."""
        self._passes = passes
        renew_step()
        sample = self._run()
        renew_step()
        return sample

    def _whole_ms(self, passes: int) -> float:
        return self._run_aside(passes)["time_ms"] * passes

    def _first_run(self) -> Sample:
        """It settles the number of passes."""
        self._passes = passes = self._usual_passes()
        sample = self._run()
        if passes == 1 or (took := sample["time_ms"] * passes) >= LONG_ENOUGH_MS:
            return sample
        return self._run_aside(passes if repeats_its_work(passes, took, self._whole_ms) else 1)

    def _usual_passes(self) -> int:
        """Those of the default configuration. The first pass is slower, so all must take the same number."""
        job = default_job(self.job.program, self.job.variant, self.job.problem, self.job.device)
        helper = cache(partial(_start, job, self._timed_data.store))
        key = digest_of(job.variant.source_hash, runner_of(job).build_id(job), job.problem.key)
        with timer("count passes"):
            return self._timed_data.store.get_or_make(
                ("passes", key), lambda: remembered_passes(key, lambda passes: helper()._whole_ms(passes))
            )

    def _check_against_unoptimised(self, found: Outputs) -> str:
        """Returns why that verifies nothing, if so."""
        job = unoptimised_job(self.job)
        if job.tuning == self.job.tuning:
            return "it is itself the unoptimised build"
        helper, passes, names = cache(partial(_start, job, self._timed_data.store)), self._passes, self._unoptimised

        def run() -> Outputs:
            helper()._run_aside(passes)
            return outputs_of(helper().results, names)

        with timer("unoptimised build"):
            key = "unoptimised", job.variant.source_hash, str(job.params), passes
            reference = self._timed_data.store.get_or_make(key, partial(Unoptimised, run))
            reference.check(self.job, found)
        return reference.doubt

    def _read_array(self, name: str) -> Values:
        shape, dtype = self.data.layout(name)
        path, size = self.directory / self.files[name], math.prod(shape) * dtype.itemsize
        if not path.is_file() or path.stat().st_size != size:
            written = f"{path.stat().st_size:,}" if path.is_file() else "no"
            message = f"the file {{{name}}} has {written} bytes; {dtype} {list(shape)} takes {size:,}"
            raise PointFailure("wrong_result", message)
        return np.fromfile(path, dtype).reshape(shape)

    def _baseline(self) -> Results:
        """What the baseline variant printed and wrote for this problem."""
        job, store = baseline_of(self.job), self._timed_data.store

        def run() -> CommandTrial:
            trial = _start(job, store)
            trial.verify()
            return trial

        try:
            trial = store.get_or_make(("baseline", job.variant.source_hash, str(job.params)), run)
            for name in self._compared:
                trial.results.path_of(name)
        except PointFailure as failure:
            message = f"the baseline {job.variant.name!r} gives nothing to compare with: {failure}"
            raise PointFailure("launch_failed", message, failure.log) from failure
        if not self._was_watched:
            report(trial.read)
        return trial.results


def _start(job: Job, store: Store) -> CommandTrial:
    renew_step()
    trial = runner_of(job).start(job, JobData(job, store))
    assert isinstance(trial, CommandTrial)
    return trial


def _whole(value: object, name: str) -> int:
    if not str(value).isdecimal() or not int(str(value)):
        raise CkError(f"{name} must be a whole number from 1 up, not {value!r}")
    return int(str(value))
