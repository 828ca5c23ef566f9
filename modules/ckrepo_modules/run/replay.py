"""`replay`."""

from pathlib import Path
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.values import Count, Fraction, Seconds
from ckrepo_modules.common.point import describe_point
from ckrepo_modules.engine.protocol import DEFAULT_TIMEOUT
from ckrepo_modules.engine.run_record import RecordFlags, RunRecord
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.run.conditions import differences
from ckrepo_modules.run.executors import open_executors
from ckrepo_modules.run.flags import ProgramFlags, open_program
from ckrepo_modules.run.measure import measure_jobs, plan_jobs
from ckrepo_modules.run.recorded import check_repeatable, flags_of, point_in, program_as_recorded, sweep_of
from ckrepo_modules.run.result import describe_run, raise_on_failure
from ckrepo_modules.run.timing_flags import TimingFlags
from ckrepo_modules.verdict.judge import DEFAULT_THRESHOLD, compare_pairs


def replay(
    entry: Entry,
    *,
    point: str = "",
    path: Path | None = None,
    as_recorded: bool = False,
    device: str | None = None,
    repetitions: Count | None = None,
    timeout: Seconds = DEFAULT_TIMEOUT,
    threshold: Fraction = DEFAULT_THRESHOLD,
    record: str | None = None,
) -> dict[str, Any]:
    """Measure a recorded point again, say what differs, and compare. This executes the program's code.

    Args:
        point: The point's id, or its start, as `table` shows it. An experiment of one point needs none.
        path: The program's directory, if it is not an entry.
        as_recorded: Run the sources that were kept with the point, not today's.
        device: By default the recorded device if this machine has it, else the usual one.
        repetitions: Samples to take.
        timeout: The limit for the build, and for each launch.
        threshold: The change that counts as faster or slower.
        record: An experiment that keeps the new point.
    """
    old = point_in(entry, point)
    check_repeatable(old)
    provenance, name, flags = old["provenance"], old.get("program", ""), flags_of(old, device)
    if any(letter in name for letter in "*?"):
        raise CkError(f"point {old['point']} does not name one program")
    if as_recorded and path:
        raise CkError("give --path or --as-recorded, not both")
    program = program_as_recorded(old, [entry], name) if as_recorded else _todays_program(name, path)
    sweep = sweep_of(old, program, flags)
    several_processes = len(set(old.get("processes", ()))) > 1
    timing = TimingFlags(repetitions=repetitions, cold_cache=provenance.get("cold_cache", False))
    protocol = timing.protocol(timeout, planned=None, verdicts=int(several_processes))
    recording, swept = RecordFlags(record=record, again=True), provenance.get("swept", ())
    with open_executors(program, flags) as executors, RunRecord("replay", recording, swept) as run:
        points = list(measure_jobs({executors[0]: plan_jobs(sweep, executors[0])[:1]}, protocol, run).values())
    comparison = compare_pairs([(describe_point(old), points[0], old)], threshold=threshold, interleaved=False)
    changed = list(differences(old, points[0]).values())
    comparison["notes"] = [note for note in comparison["notes"] if "differ" not in note]
    result = describe_run(program, executors, points, run)
    result["notes"] += changed or ["The source, device and driver are the same as recorded."]
    result |= {"recorded": old, "differences": changed, "rows": comparison["rows"], "comparison": comparison}
    raise_on_failure(result)
    return result


def _todays_program(name: str, path: Path | None) -> Program:
    try:
        return open_program(Target("", "program", name), ProgramFlags(path=path))
    except CkError as error:
        advice = "--path gives the program's directory, and --as-recorded takes its kept sources"
        raise error if path else type(error)(f"{error}; {advice}") from None
