"""Narrows a change of speed down to one commit, by timing pairs of commits side by side."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from statistics import StatisticsError, geometric_mean, stdev

from ckrepo import CkError
from ckrepo.terminal import is_watched, say
from ckrepo_modules.common.point import describe_point
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.points import point_of
from ckrepo_modules.engine.protocol import Measurement, Protocol
from ckrepo_modules.engine.stopping_rule import is_settled
from ckrepo_modules.history.changes import SHORT
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.run.commit_programs import CommitPrograms
from ckrepo_modules.run.passes import Passes
from ckrepo_modules.verdict.evidence import paired_differences
from ckrepo_modules.verdict.judge import Row, compare_pairs
from ckrepo_modules.verdict.significance import ALPHA, t_test

_LEAST_PASSES = 3
_MOST_SAMPLES = 4  # in a pass; short passes let it stop as soon as the answer is clear
_HALVING_SHARE = 1 / 3  # of the time for a verdict
_LOG_ODDS = 5  # by which a half is chosen; a wrong choice fails the last comparison, and the search starts again
CHANGED = ("slower", "faster")


class Bisection:
    """For one case. `low` and `high` are the commits that the change is known to lie between."""

    def __init__(
        self, programs: CommitPrograms, commits: list[str], like: Job, executor: Executor, protocol: Protocol
    ) -> None:
        self.programs, self.commits, self.like, self.protocol = programs, commits, like, protocol
        self.low, self.high = self.ends = commits[0], commits[-1]
        self.broken: dict[str, str] = {}  # commit -> why
        self.change = self.noise = 0.0  # in log time: from `low` to `high`, and the deviation of one pass's difference
        self.passes = Passes(executor, protocol, programs.today, _MOST_SAMPLES)
        self.measured: set[str] = set()

    def _working(self, first: str, last: str) -> list[str]:
        """From the one to the other, less those that are known to be broken."""
        span = self.commits[self.commits.index(first) : self.commits.index(last) + 1]
        return [commit for commit in span if commit not in self.broken]

    def _job(self, commit: str) -> Job | None:
        try:
            return self.programs.job_at(commit, self.like)
        except CkError as error:
            self.broken[commit] = str(error)
            return None

    def _passes(self, old: str, new: str, seconds: float) -> Iterator[tuple[Job, Job, bool]]:
        """After each pass, the two jobs and whether the time is up. It ends if one of them turns out to be broken."""
        jobs = {job: commit for commit in (old, new) if (job := self._job(commit))}
        passes, deadline = self.passes, math.inf
        passes.start_again()
        while not self.broken.keys() & {old, new}:
            share = passes.share
            passes.take(list(jobs))
            deadline = min(deadline, time.monotonic() + seconds)  # the first pass also builds
            if failed := {job: one for job, one in passes.measurements.items() if one.status != "ok"}:
                self.broken |= {jobs[job]: f"{one.status}: {one.message}" for job, one in failed.items()}
            elif passes.count == 1 and passes.share >= 2 * share:  # that one only showed how many samples fit
                passes.start_again()
            else:
                self.measured |= {old, new}
                first, second = jobs
                yield first, second, passes.count >= _LEAST_PASSES and time.monotonic() > deadline

    def _compare(self, old: str, new: str, cases: int, expected: str | None = None) -> Row | None:
        """None if one of them is broken. A verdict that is `expected` needs only the usual significance."""
        threshold = self.protocol.threshold or 0
        for before, after, is_late in self._passes(old, new, self.protocol.max_time / cases):
            if self.passes.count < _LEAST_PASSES:
                continue
            floors = self.passes.floors(after), self.passes.floors(before)
            ours, theirs = point_of(after, floors[0]), point_of(before, floors[1])
            pair = describe_point(ours), ours, theirs
            (row,) = compare_pairs([pair], threshold=threshold, interleaved=True)["rows"]
            if is_late or row["verdict"] == expected or is_settled(*floors, threshold, cases):
                self.noise = stdev(_differences(*floors))
                with suppress(StatisticsError):  # a time of 0. The ratio is that of these means, not of the medians
                    row["new"], row["old"] = (geometric_mean(one.samples["time_ms"]) for one in floors)
                is_chance = row["verdict"] in CHANGED and (row["p"] or 0) * cases >= ALPHA
                return row | {"verdict": "inconclusive"} if is_chance else row
        return None

    def compare_ends(self) -> Row | None:
        """An end that is broken gives way to its nearest neighbour that works."""
        while len(working := self._working(self.commits[0], self.commits[-1])) > 1:
            self.low, self.high = self.ends = working[0], working[-1]
            if row := self._compare(*self.ends, self.protocol.cases):
                return row
        return None

    def narrow(self, whole: Row) -> Row | None:
        """The verdict on the commit that is left, by new samples. If that fails, noise may have misled: try again."""
        row = None
        for least_passes in (1, _LEAST_PASSES):
            (self.low, self.high), self.change = self.ends, math.log(whole["ratio"] or 1)
            while len(working := self._working(self.low, self.high)) > 2:
                if is_watched():
                    say(f"{len(working) - 1} commits left")
                middle = working[len(working) // 2]
                if (is_earlier := self._is_by(middle, least_passes)) is not None:
                    self.low, self.high = (self.low, middle) if is_earlier else (middle, self.high)
            is_whole = (self.low, self.high) == self.ends
            row = whole if is_whole else self._compare(self.low, self.high, 1, whole["verdict"])
            self._check_ends()
            if row and row["verdict"] == whole["verdict"]:
                break
        return row

    def _is_by(self, middle: str, least_passes: int) -> bool | None:
        """Whether most of the change has happened by this commit. None if it is broken.

        The noise and the size of the change are known, so one pass often tells none of it from all of it. A reading
        that is neither counts as that much noise, until passes enough show that the change is split.
        """
        if not (job := self._job(middle)):
            return None
        sources = [self.programs.job_at(end, self.like).variant.source_hash for end in (self.low, self.high)]
        if job.variant.source_hash in sources:
            return job.variant.source_hash == sources[1]
        for before, after, is_late in self._passes(self.low, middle, self.protocol.max_time * _HALVING_SHARE):
            old, new = (level.log if level else 0 for level in map(self.passes.level, (before, after)))
            count, share = self.passes.count, (new - old) / self.change
            error = max(self.noise / abs(self.change) / math.sqrt(count), min(abs(share), abs(share - 1)))
            if count >= least_passes and abs(share - 0.5) > _LOG_ODDS * error**2:
                return share > 0.5
            if is_late or (count >= _LEAST_PASSES and self._reach(before, after) < abs(self.change) / 4):
                self.change *= max(share, 1 - share)
                return share > 0.5
        self._check_ends()
        return None

    def _reach(self, before: Job, after: Job) -> float:
        """Of the interval of their difference."""
        interval = t_test(_differences(self.passes.floors(after), self.passes.floors(before))).interval
        return (interval[1] - interval[0]) / 2 if interval else math.inf

    def _check_ends(self) -> None:
        for end in self.broken.keys() & {self.low, self.high}:
            raise CkError(f"{end[:SHORT]} ran at first, and then failed: {self.broken[end]}")


def _differences(new: Measurement, old: Measurement) -> list[float]:
    """Of the logarithms of their floors, in each pass."""
    passes = paired_differences(new.samples["time_ms"], old.samples["time_ms"], new.processes, old.processes)
    return [difference for (difference,) in passes]
