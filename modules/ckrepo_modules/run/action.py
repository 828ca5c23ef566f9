"""`run`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ckrepo import CkError, Target
from ckrepo.actions import OtherKeys
from ckrepo.errors import VerdictError
from ckrepo.settings import load_settings
from ckrepo.values import Count, Fraction, Seconds
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.common.point import Point, is_failure
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.observer import observed_metrics
from ckrepo_modules.engine.protocol import MAX_REPETITIONS, Protocol
from ckrepo_modules.engine.run_record import RecordFlags, RunRecord
from ckrepo_modules.program.description.model import Job, Program
from ckrepo_modules.program.runner import find_runner, taking_flags
from ckrepo_modules.run.against import AgainstFlags, measure_against, open_opponent, points_that_count, sweep_like
from ckrepo_modules.run.commits import LEAST_PASSES, CommitFlags, measure_commits, raise_if_none_ran
from ckrepo_modules.run.decisions import record_sweep
from ckrepo_modules.run.fallback import with_fallbacks
from ckrepo_modules.run.flags import ObserverFlags, ProgramFlags, open_executors, open_program, program_values
from ckrepo_modules.run.measure import measure_jobs, plan_jobs
from ckrepo_modules.run.pairs import Pair, pair_up
from ckrepo_modules.run.several import run_several, several_programs
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.run.tuned import Tuning
from ckrepo_modules.verdict.significance import processes_needed

FAILED_POINT = 4
MAX_PROCESSES = 32


@dataclass(frozen=True)
class TimingFlags:
    """
    Args:
        repetitions: Samples of each point. By default 10 to 100, by how long one takes, and fewer of a very slow one.
        processes: Processes to spread the samples over. By default one; with --record, enough for a verdict.
        max_noise: Keep sampling until the median's interval is this tight, or --max-time is up.
        max_time: How long --max-noise may spend on the points of one problem, --against on reaching its verdicts,
            or --commits on further passes.
        cold_cache: Flush the device's caches before each repetition.
        save_outputs: A directory in which to keep each point's output arrays, as .npz.
    """

    repetitions: Count | None = None
    processes: Count | None = None
    max_noise: Fraction | None = None
    max_time: Seconds = 30.0
    cold_cache: bool = False
    save_outputs: Path | None = None

    def __post_init__(self) -> None:
        if (self.repetitions or 0) > MAX_REPETITIONS or (self.processes or 0) > MAX_PROCESSES:
            raise CkError(f"a point can have at most {MAX_REPETITIONS:,} repetitions, in {MAX_PROCESSES} processes")

    def protocol(self, timeout: float, *, planned: int | None, verdicts: int) -> Protocol:
        """`verdicts` is the number of cases that may be compared later, or 0."""
        fixed = self.repetitions or planned
        processes = self.processes or (processes_needed(verdicts) if verdicts and not fixed else 1)
        repetitions = fixed or load_settings().repetitions
        if self.save_outputs:
            self.save_outputs.mkdir(parents=True, exist_ok=True)
        return Protocol(
            repetitions=repetitions,
            processes=min(processes, fixed or processes),
            max_noise=self.max_noise,
            max_time=self.max_time,
            timeout=timeout,
            cold_cache=self.cold_cache,
            save_outputs=self.save_outputs.absolute() if self.save_outputs else None,
        )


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
                compared["comparison"]["notes"] += filter(None, [opponent.lack])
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
        raise_if_none_ran(result, FAILED_POINT)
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


def describe_run(program: Program, executors: list[Executor], points: list[Point], record: RunRecord) -> dict[str, Any]:
    ran = {point["variant"] for point in points if point["status"] == "ok"}
    return {
        "program": program.name,
        "device": executors[0].device.record(),
        "devices": [executor.device.record() for executor in executors],
        "points": points,
        "notes": [
            f"{name}: {note}" for name in program.variants if name in ran for note in _notes(program, name, points)
        ],
        **({"experiment": record.entry.cid, "path": str(record.entry.path)} if record.entry else {}),
    }


def _notes(program: Program, name: str, points: list[Point]) -> list[str]:
    variant = program.variants[name]
    own = [point["params"] for point in points if point["variant"] == name]
    varied = [tunable for tunable in variant.tune if len({params.get(tunable) for params in own}) > 1]
    varied = [one for one in varied if one not in find_runner(variant.runner).tunables_taken(variant.settings)]
    return [
        *([variant.note] if variant.note else []),
        *(f"nothing uses {tunable}, so its values differ only by noise" for tunable in program.unused(variant, varied)),
    ]


def raise_on_failure(result: dict[str, Any], among: list[Point] | None = None) -> None:
    failures = Counter(point["status"] for point in among or result["points"] if is_failure(point["status"]))
    if failures:
        counts = ", ".join(f"{count} {status}" for status, count in failures.items())
        message = f"{failures.total()} of {len(result['points'])} points failed: {counts}"
        raise VerdictError(message, code=FAILED_POINT, result=result)
