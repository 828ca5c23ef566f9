"""`bisect`: the action, its result and what it prints."""

import math
from typing import Any

from ckrepo import CkError, Target
from ckrepo.actions import OtherKeys
from ckrepo.errors import VerdictError
from ckrepo.terminal import count_of, format_value
from ckrepo.values import Fraction, Seconds
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.history.bisection import CHANGED, Bisection
from ckrepo_modules.history.changes import SHORT
from ckrepo_modules.repo.commits import commits_in, resolve_commit, subjects_of
from ckrepo_modules.repo.git import run_git
from ckrepo_modules.run.commit_programs import CommitPrograms, open_commits
from ckrepo_modules.run.commits import BenchmarkFlags
from ckrepo_modules.run.executors import open_executors
from ckrepo_modules.run.flags import ProgramFlags, open_program, program_values
from ckrepo_modules.run.measure import plan_jobs
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.run.tuned import Tuning
from ckrepo_modules.verdict.judge import BROKEN_CODE, DEFAULT_THRESHOLD, SLOWER_CODE, Row
from ckrepo_modules.verdict.output import interval_text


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
        searches = [Bisection(programs, commits, job, executors[0], protocol) for job in jobs]
        ends = {search: row for search in searches if (row := search.compare_ends())}
        if not ends:
            commit, cause = next(iter(searches[0].broken.items()))
            message = f"the program runs at fewer than two of {len(commits)} commits; at {commit[:SHORT]}: {cause}"
            raise VerdictError(message, code=BROKEN_CODE, result=_result(searches[0], None, None))
        search = max(ends, key=lambda one: _weight(ends[one]))
        whole = ends[search]
        result = _result(search, whole, search.narrow(whole) if whole["verdict"] in CHANGED else None)
    if result["commit"] and result["verdict"] == "slower":
        raise VerdictError(f"slower at {result['commit'][:SHORT]}", code=SLOWER_CODE, result=result)
    return result


def _between(programs: CommitPrograms, good: str, bad: str) -> list[str]:
    first, last = (resolve_commit(programs.top, one) for one in (good, bad))
    if first == last:
        raise CkError(f"--good={good} and --bad={bad} are the same commit; give an older one as --good")
    if run_git(programs.top, "rev-list", "-1", f"{last}..{first}", "--"):
        raise CkError(
            f"--good={good} is not an ancestor of --bad={bad}; give the older as --good, also to find a speed-up"
        )
    return [first, *commits_in(programs.top, f"{first}..{last}")]


def _weight(row: Row) -> tuple[bool, bool, float]:
    return row["verdict"] == "slower", row["verdict"] != "same", abs(math.log(row["ratio"] or 1))


def _result(search: Bisection, whole: Row | None, step: Row | None) -> dict[str, Any]:
    commits, row = search.commits, step or whole
    commit = search.high if step else None
    candidates = commits[commits.index(search.low) + 1 : commits.index(search.high) + 1] if step else []
    notes = [search.programs.note]
    if whole and search.ends != (commits[0], commits[-1]):
        searched = "..".join(end[:SHORT] for end in search.ends)
        notes.append(f"the program fails at one end of the range, so only {searched} was searched")
    if len(candidates) > 1:
        earlier = ", ".join(one[:SHORT] for one in candidates[:-1][-8:])
        notes.append(
            f"{count_of(len(candidates) - 1, 'commit')} just before it cannot run, and may be the cause: {earlier}"
        )
    if step and whole and step["verdict"] != whole["verdict"]:
        notes.append("the change may be spread over many commits, as this one alone shows none; see `run --commits`")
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
    interval = interval_text(row)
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
