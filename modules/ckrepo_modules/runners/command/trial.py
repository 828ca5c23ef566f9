"""Checks each repetition of a command, against what is expected and against the runs of other builds."""

import zlib
from functools import cache, partial
from typing import Any

from ckrepo import CkError, timer
from ckrepo_modules.common import python_reads
from ckrepo_modules.common.dependencies import report
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.device.description import HOST
from ckrepo_modules.device.worker_main import renew_step
from ckrepo_modules.engine.buffers import evict_caches, open_context
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.comparison import changed_input, judge, same_bytes
from ckrepo_modules.program.data.dtypes import Values, as_bytes
from ckrepo_modules.program.data.store import Store
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.description.model import ENV_PREFIX
from ckrepo_modules.program.runner import Job, PointFailure, Sample, Trial, Verdict, runner_of
from ckrepo_modules.runners.command.arguments import baseline_of, fill_in
from ckrepo_modules.runners.command.build import Build
from ckrepo_modules.runners.command.expectations import (
    Results,
    can_fail,
    check_expected,
    check_nothing_missing,
    check_same,
)
from ckrepo_modules.runners.command.invocation import Invocation
from ckrepo_modules.runners.command.passes import LONG_ENOUGH_MS, remembered_passes, repeats_its_work
from ckrepo_modules.runners.command.settings import Settings
from ckrepo_modules.runners.command.unoptimised import (
    Outputs,
    Unoptimised,
    digest_of_outputs,
    outputs_of,
    unoptimised_job,
)


class CommandTrial(Trial):
    def __init__(self, job: Job, data: JobData, build: Build) -> None:
        self.job, self._timed_data = job, data
        self.settings: Settings = (settings := job.variant.settings)
        self.command = Invocation(job, build)
        self.results, given = self.command.results, job.params.get(f"{ENV_PREFIX}{settings.repeat_variable}")
        self._passes = (
            _whole(given, settings.repeat_variable) if settings.repeat_variable and given is not None else None
        )
        self._unoptimised = [fill_in(name, job.names) for name in settings.same_as_unoptimised]
        self._compared = [fill_in(name, job.names) for name in settings.same_as_baseline if not job.variant.baseline]
        patterns = can_fail(settings.expect) or can_fail(settings.expect_stderr)
        self._has_expectations = patterns or bool(settings.expect_files)
        is_judged = job.program.spec.check or job.program.spec.reference
        self.checks = ["every run"] if self._has_expectations or is_judged else []
        self.load(data)

    def load(self, data: JobData) -> bool:
        self.data, self.passed = data, None
        self.command.put_arrays(data)
        return True

    def verify(self) -> Verdict:
        with self.command.explained():
            # If the baseline prints nothing, a command that does nothing would equal it.
            is_compared = any(self._baseline().path_of(name).stat().st_size for name in self._compared)
            counts = self.settings.repeat_variable and not self._passes
            verdict = self._judge(self._first_run() if counts else self._run())
        verified = verdict.verified or self._has_expectations or is_compared
        self.checks = ["every run"] if verified else self.checks
        metrics = verdict.metrics | self.command.binary_size()
        return verdict._replace(metrics=metrics, verified=verified, remark="" if verified else verdict.remark)

    def sample(self, count: int, *, cold_cache: bool) -> list[Sample]:
        with self.command.explained():
            return [self._judge(self._run(cold_cache=cold_cache)).sample for _ in range(count)]

    def sample_and_check(self, count: int, *, cold_cache: bool) -> list[Sample]:
        return self.sample(count, cold_cache=cold_cache)

    def outputs(self) -> dict[str, Values]:
        with self.command.explained():
            self._run()
            python_reads.add(self.command.read)  # as a reference, it serves other jobs too
            return {name: self.command.read_array(name, self.data) for name in self.data.outputs}

    def _run(self, *, cold_cache: bool = False) -> Sample:
        before = partial(evict_caches, open_context(HOST, self.job.device), self.data) if cold_cache else lambda: None
        outcome = self.command.run(self._passes or 1, before)
        settings, spec = self.settings, self.job.program.spec
        compares = spec.reference or spec.check or settings.expect_files or self._compared
        if settings.expect_stderr is None and not compares:
            check_nothing_missing(self.results)
        if self.data is self._timed_data:  # what is expected holds for the inputs of the seed
            check_expected(self.job, self.results)
            for name in self._compared:
                check_same(name, self.results.path_of(name), self._baseline().path_of(name), "the baseline's")
        return self.command.sample_of(outcome, self._passes or 1)

    def _judge(self, sample: Sample) -> Verdict:
        """Outputs that have passed before need no second look."""
        if not sample["time_ms"]:  # not refused sooner, since the runs that count passes may be that short
            advice = "print more digits, use a finer clock or do more work"
            raise PointFailure("wrong_result", f"it reports 0.0 as its time_ms; {advice}")
        with timer("verify"):
            for name, file in self.command.files.items():
                path, is_input = self.command.directory / file, not self.job.variant.arrays[name].is_written
                may_differ = is_input and not self.command.workspace.is_untouched(path)
                if may_differ and not (
                    path.is_file() and same_bytes(self.command.read_array(name, self.data), self.data[name])
                ):
                    raise changed_input(name)
            arrays = {name: self.command.read_array(name, self.data) for name in self.data.outputs}
            checksums = [zlib.crc32(as_bytes(values).data) for values in arrays.values()]
            offered: dict[str, Any] = {}
            if self.job.program.spec.check:
                offered = {
                    "stdout": self.results.printed,
                    "stderr": self.results.errors,
                    "directory": self.command.directory,
                }
                written = (file for path in self.command.workspace.written() for file in (path, *path.rglob("*")))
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
        store, job = self._timed_data.store, self.job
        key = "repeats", runner_of(job).build_id(job), job.variant.source_hash, str(job.params), passes
        if store.get(key):  # a search admits the same build many times
            return sample
        repeats = store.get_or_make(key, partial(repeats_its_work, passes, took, self._whole_ms))
        return self._run_aside(passes if repeats else 1)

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
        if not self.command.was_watched:
            report(trial.command.read)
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
