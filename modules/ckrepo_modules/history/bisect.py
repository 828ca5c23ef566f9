"""`bisect`."""

import math
import time
from collections.abc import Iterator
from statistics import stdev
from typing import Any

from ckrepo import CkError, Target
from ckrepo.actions import OtherKeys
from ckrepo.errors import VerdictError
from ckrepo.terminal import count_of, format_value, is_watched, say
from ckrepo.values import Fraction, Seconds
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.common.point import describe_point
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.points import point_of
from ckrepo_modules.engine.protocol import Measurement, Protocol
from ckrepo_modules.engine.stopping_rule import is_settled
from ckrepo_modules.history.changes import SHORT
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.repo.commits import commits_in, resolve_commit, subjects_of
from ckrepo_modules.repo.git import run_git
from ckrepo_modules.run.commit_programs import CommitPrograms, open_commits
from ckrepo_modules.run.commits import BenchmarkFlags
from ckrepo_modules.run.flags import ProgramFlags, open_executors, open_program, program_values
from ckrepo_modules.run.measure import plan_jobs
from ckrepo_modules.run.passes import Passes
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.run.tuned import Tuning
from ckrepo_modules.verdict.evidence import paired_differences
from ckrepo_modules.verdict.judge import BROKEN_CODE, DEFAULT_THRESHOLD, SLOWER_CODE, Row, compare_pairs
from ckrepo_modules.verdict.significance import ALPHA, t_test

_LEAST_PASSES = 3
_HALVING_SHARE = 1 / 3  # of the time for a verdict
_LOG_ODDS = 8  # by which a half is chosen
_CHANGED = ("slower", "faster")


def bisect(
    target: Target,
    *,
    good: str,
    bad: str = "HEAD",
    flags: ProgramFlags,
    held: BenchmarkFlags,
    plan: str | None = None,
    untuned: bool = False,
    threshold: Fraction = DEFAULT_THRESHOLD,
    max_time: Seconds = 30.0,
    params: OtherKeys,
) -> dict[str, Any]:
    """Find the commit that changed a program's speed, without touching the work tree. This executes the commits' code.

    Parameters and tunables are flags, as for `run`. The exit status is 3 if the commit is a slow-down.

    Args:
        good: A commit from before the change.
        bad: A later commit, from after it.
        plan: A sweep that program.yaml names. Of several cases, the one that changed most for the worse is followed.
        untuned: Use the program's defaults, not the tuned configuration.
        threshold: The smallest change that counts.
        max_time: How long one verdict may take. Each bisection step gets a third of it.
    """
    program = open_program(target, flags)
    sweep = Sweep(program, flags, program_values(program, params), plan=plan)
    with open_commits(program, held.benchmark) as programs, open_executors(program, flags) as executors:
        if len(executors) > 1:
            raise CkError("bisect measures on one device; choose it with --device")
        commits = _between(programs, good, bad)
        jobs = plan_jobs(
            sweep, executors[0], Tuning(program, executors[0].device, ObjectiveFlags(), ignored=untuned).choose
        )
        protocol = Protocol(timeout=flags.timeout, threshold=threshold, cases=len(jobs), max_time=max_time)
        searches = [_Search(programs, commits, job, executors[0], protocol) for job in jobs]
        ends = {search: row for search in searches if (row := search.compare_ends())}
        if not ends:
            commit, cause = next(iter(searches[0].broken.items()))
            message = f"the program runs at fewer than two of {len(commits)} commits; at {commit[:SHORT]}: {cause}"
            raise VerdictError(message, code=BROKEN_CODE, result=_result(searches[0], None, None))
        search = max(ends, key=lambda one: _weight(ends[one]))
        result = _result(
            search, ends[search], search.narrow(ends[search]) if ends[search]["verdict"] in _CHANGED else None
        )
    if result["commit"] and result["verdict"] == "slower":
        raise VerdictError(f"slower at {result['commit'][:SHORT]}", code=SLOWER_CODE, result=result)
    return result


def _between(programs: CommitPrograms, good: str, bad: str) -> list[str]:
    first, last = (resolve_commit(programs.top, one) for one in (good, bad))
    if first == last or run_git(programs.top, "rev-list", "-1", f"{last}..{first}", "--"):
        raise CkError(
            f"--good={good} is not an ancestor of --bad={bad}; give the older as --good, also to find a speed-up"
        )
    return [first, *commits_in(programs.top, f"{first}..{last}")]


def _weight(row: Row) -> tuple[bool, bool, float]:
    return row["verdict"] == "slower", row["verdict"] != "same", abs(math.log(row["ratio"] or 1))


class _Search:
    """For one case. `low` and `high` are the commits that the change is known to lie between."""

    def __init__(
        self, programs: CommitPrograms, commits: list[str], like: Job, executor: Executor, protocol: Protocol
    ) -> None:
        self.programs, self.commits, self.like, self.protocol = programs, commits, like, protocol
        self.low, self.high = self.ends = commits[0], commits[-1]
        self.broken: dict[str, str] = {}  # commit -> why
        self.change = self.noise = 0.0  # in log time: from `low` to `high`, and the deviation of one pass's difference
        self.passes = Passes(executor, protocol, programs.today)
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
            elif passes.count == 1 and passes.share > 2 * share:  # that one only showed how many samples fit
                passes.start_again()
            else:
                self.measured |= {old, new}
                first, second = jobs
                yield first, second, passes.count >= _LEAST_PASSES and time.monotonic() > deadline

    def _compare(self, old: str, new: str, cases: int) -> Row | None:
        """None if one of them is broken."""
        threshold = self.protocol.threshold or 0
        for before, after, is_late in self._passes(old, new, self.protocol.max_time / cases):
            floors = self.passes.floors(after), self.passes.floors(before)
            if is_late or (self.passes.count >= _LEAST_PASSES and is_settled(*floors, threshold, cases)):
                self.noise = stdev(_differences(*floors))
                ours, theirs = point_of(after, floors[0]), point_of(before, floors[1])
                (row,) = compare_pairs([(describe_point(ours), ours, theirs)], threshold=threshold, interleaved=True)[
                    "rows"
                ]
                is_chance = row["verdict"] in _CHANGED and (row["p"] or 0) * cases >= ALPHA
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
            row = whole if (self.low, self.high) == self.ends else self._compare(self.low, self.high, 1)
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
            count, logs = (
                self.passes.count,
                [level.log if level else 0 for level in map(self.passes.level, (before, after))],
            )
            share = (logs[1] - logs[0]) / self.change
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
        low, high = t_test(_differences(self.passes.floors(after), self.passes.floors(before))).interval or (
            0,
            math.inf,
        )
        return (high - low) / 2

    def _check_ends(self) -> None:
        for end in self.broken.keys() & {self.low, self.high}:
            raise CkError(f"{end[:SHORT]} ran at first, and then failed: {self.broken[end]}")


def _differences(new: Measurement, old: Measurement) -> list[float]:
    """Of the logarithms of their floors, in each pass."""
    passes = paired_differences(new.samples["time_ms"], old.samples["time_ms"], new.processes, old.processes)
    return [difference for (difference,) in passes]


def _result(search: _Search, whole: Row | None, step: Row | None) -> dict[str, Any]:
    commits, row = search.commits, step or whole
    commit = search.high if step else None
    candidates = commits[commits.index(search.low) + 1 : commits.index(search.high) + 1] if step else []
    notes = [search.programs.note]
    if whole and search.ends != (commits[0], commits[-1]):
        notes.append(
            f"the program fails at one end of the range, so only {search.ends[0][:SHORT]}..{search.ends[1][:SHORT]} was searched"
        )
    if len(candidates) > 1:
        earlier = ", ".join(one[:SHORT] for one in candidates[:-1][-8:])
        notes.append(
            f"{count_of(len(candidates) - 1, 'commit')} just before it cannot run, and may be the cause: {earlier}"
        )
    if step and whole and step["verdict"] != whole["verdict"]:
        notes.append("this commit alone shows no clear change, which may be spread over many; see `run --commits`")
    elif step and whole and abs(math.log(step["ratio"] or 1)) < abs(math.log(whole["ratio"] or 1)) * 2 / 3:
        notes.append("other commits cause part of the change; `run --commits` and `changes` find them all")
    return {
        "commit": commit,
        "subject": subjects_of(search.programs.top, [commit]).get(commit, "") if commit else "",
        "candidates": candidates,
        "verdict": whole["verdict"] if whole else "failed",
        "ratio": row and row["ratio"],
        "step": step,
        "whole": whole,
        "good": search.ends[0],
        "bad": search.ends[1],
        "measured": [one for one in commits if one in search.measured],
        "broken": search.broken,
        "notes": notes,
    }


def _described(row: Row) -> str:
    interval = "..".join(f"{bound:.3f}" for bound in row["interval"] or ())
    times = f"{format_value(row['old'])} ms to {format_value(row['new'])} ms"
    return f"{times}, ratio {format_value(row['ratio'])}{f' ({interval})' if interval else ''}"


def show_bisect(result: dict[str, Any]) -> str:
    if not (whole := result["whole"]):
        return ""
    lines = [f"{whole['case']} from {result['good'][:SHORT]} to {result['bad'][:SHORT]}: {_described(whole)}"]
    if result["commit"]:
        lines += [f"{result['verdict']} at {result['commit']} {result['subject']}", f"  {_described(result['step'])}"]
    elif whole["verdict"] == "same":
        lines.append("nothing changed by more than the threshold, so no commit is named")
    else:
        lines.append(f"no commit is named: {whole['reason'] or 'the change is not clear'}; try a longer --max-time")
    broken = f", and skipped {len(result['broken'])} that did not run" if result["broken"] else ""
    lines.append(f"measured {count_of(len(result['measured']), 'commit')}{broken}")
    return "\n".join([*lines, *(f"note: {note}" for note in result["notes"])])
