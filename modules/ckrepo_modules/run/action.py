"""`run`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ckrepo import CkError, Target
from ckrepo.actions import OtherKeys
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.observer import observed_metrics
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RecordFlags, RunRecord
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.runner import taking_flags
from ckrepo_modules.run.against import AgainstFlags, measure_against, points_that_count
from ckrepo_modules.run.commits import LEAST_PASSES, CommitFlags, measure_commits, raise_if_none_ran
from ckrepo_modules.run.decisions import record_sweep
from ckrepo_modules.run.executors import open_executors
from ckrepo_modules.run.fallback import with_fallbacks
from ckrepo_modules.run.flags import ObserverFlags, ProgramFlags, open_program, program_values
from ckrepo_modules.run.measure import measure_jobs, plan_jobs
from ckrepo_modules.run.opponent import open_opponent, sweep_like
from ckrepo_modules.run.pairs import Pair, pair_up
from ckrepo_modules.run.result import describe_run, raise_on_failure
from ckrepo_modules.run.several import run_several, several_programs
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.run.timing_flags import TimingFlags
from ckrepo_modules.run.tuned import Tuning
from ckrepo_modules.verdict.significance import processes_needed


def run(
    target: Target,
    *,
    flags: ProgramFlags,
    program_tags: list[str] | None = None,
    plan: str | None = None,
    seed: int = 0,
    untuned: bool = False,
    ranking: ObjectiveFlags,
    observing: ObserverFlags,
    timing: TimingFlags,
    recording: RecordFlags,
    versus: AgainstFlags,
    history: CommitFlags,
    params: OtherKeys,
) -> dict[str, Any]:
    """Build, verify and time a program. This executes the entry's code.

    Each parameter and tunable of the program is a flag too. A list or range makes a sweep: --n=256,512,
    --n=128..1024:128, --n=64..4096:x2, and for a tunable --V=all. If its name is a flag's, write --param.NAME.
    Several programs, as program:a,b or a wildcard, run one after the other.

    Args:
        program_tags: Run every program that has all of these tags.
        plan: A sweep that program.yaml names, or a .json file of CK's autotuning input.
        seed: The seed of the random inputs.
        untuned: Use the program's defaults, not the tuned configuration.
    """
    arguments: Any = {name: value for name, value in locals().items() if name not in ("target", "program_tags")}
    if recording.tags and recording.record is None:
        raise CkError("--tags are for the experiment that --record names; to choose datasets, use --dataset-tags")
    if (recording.note or recording.with_sources) and recording.record is None:
        raise CkError("--note and --with-sources are for the experiment that --record names")
    if history.commits is not None and versus.against:
        raise CkError("give --commits or --against, not both")
    if targets := several_programs(target, flags, program_tags):
        return run_several(targets, partial(run, **arguments), flags, params, versus)
    program = open_program(target, flags)
    opponent = open_opponent(versus.against, program) if versus.against else None
    given = program_values(program, params)
    if opponent and opponent.program:
        named = [*given, *(opponent.point["params"] if opponent.point else ())]
        program, opponent = (
            taking_flags(program, named),
            opponent._replace(program=taking_flags(opponent.program, named)),
        )
    if opponent and opponent.point:
        recorded = opponent.point["provenance"]
        seed = seed if params.flags.get("seed") else recorded.get("seed", 0)
        if not params.flags.get("cold_cache"):
            timing = replace(timing, cold_cache=recorded.get("cold_cache", False))
    sweep = sweep_like(opponent, program, flags, given, plan, seed)
    tune = partial(
        Tuning, flags=ranking, observed=observed_metrics(observing.names), cold_cache=timing.cold_cache, ignored=untuned
    )
    with open_executors(program, flags) as executors:
        tunings = {executor: tune(program, executor.device) for executor in executors}
        work = {executor: plan_jobs(sweep, executor, tunings[executor].choose) for executor in executors}
        pairs: dict[Executor, list[Pair]] = {
            executor: pair_up(jobs, sweep, tunings[executor], tune(opponent.program, executor.device), opponent.point)
            if opponent.program
            else [(job, None) for job in jobs]
            for executor, jobs in work.items()
            if opponent
        }
        verdicts = sum(map(len, (pairs or work).values())) if recording.record is not None or opponent else 0
        protocol = timing.protocol(flags.timeout, planned=sweep.plan.repetitions, verdicts=verdicts)
        protocol = replace(protocol, observers=observing.names)
        remarks: dict[str, Any] = {}
        with RunRecord("run", recording, sweep.swept) as record:
            if opponent:
                if timing.repetitions and not timing.processes:
                    protocol = replace(protocol, processes=min(timing.repetitions, processes_needed(verdicts)))
                points, compared = measure_against(pairs, protocol, record, versus)
                remarks |= compared | {"against": opponent.name}
                compared["comparison"]["notes"] += filter(None, [opponent.note])
            elif history.commits is not None:
                passes = timing.processes or LEAST_PASSES
                protocol = replace(protocol, processes=min(passes, protocol.repetitions or passes))
                points, followed = measure_commits(program, work, protocol, record, history)
                remarks |= followed
            else:
                points = _measure_sweep(sweep, work, tunings, protocol, record)
    result = describe_run(program, executors, points, record) | remarks
    result["tuned_from"] = list(dict.fromkeys(_tuned_lines(list(tunings.values()))))
    result["notes"] += dict.fromkeys(note for tuning in tunings.values() for note in tuning.notes)
    result |= {"objective": ranking.objective} if ranking.objective else {}
    if history.commits is not None:
        raise_if_none_ran(result)
        return result
    if opponent:
        result |= versus.write(result["comparison"], program.name)
    raise_on_failure(result, points_that_count(result["cases"]) if opponent else None)
    if opponent:
        versus.raise_on_bad_news(result)
    return result


def _measure_sweep(
    sweep: Sweep,
    work: dict[Executor, list[Job]],
    tunings: dict[Executor, Tuning],
    protocol: Protocol,
    record: RunRecord,
) -> list[Point]:
    measured = measure_jobs(work, protocol, record)
    points: list[Point] = []
    for executor, jobs in work.items():
        own = {job: measured[job] for job in jobs}
        if sweep.leaves_the_choice:
            own = with_fallbacks(own, executor, tunings[executor], protocol, record)
        record_sweep(record, tunings[executor], own)
        points += own.values()
    return points


def _tuned_lines(tunings: list[Tuning]) -> Iterator[str]:
    for tuning in tunings:
        place = f" on {tuning.device.name} ({tuning.device.facts['platform']})" if len(tunings) > 1 else ""
        for job, origin in tuning.origins.items():
            yield f"{job.variant.name}{place}: the best recorded configuration, from {origin}"
