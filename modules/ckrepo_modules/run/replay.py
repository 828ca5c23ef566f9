"""`replay`."""

from pathlib import Path
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.errors import suggest
from ckrepo.values import Count, Fraction, Seconds
from ckrepo_modules.common.point import Point, describe_point, run_device
from ckrepo_modules.common.privacy import recorded_params, recorded_value
from ckrepo_modules.compare.verdicts import compare_pairs
from ckrepo_modules.device.selection import all_backends, find_devices
from ckrepo_modules.engine.protocol import DEFAULT_TIMEOUT
from ckrepo_modules.engine.run_record import RecordFlags, RunRecord
from ckrepo_modules.experiment.points import read_points
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.program.description.schema import Scalar
from ckrepo_modules.run.action import TimingFlags, describe_run, raise_on_failure
from ckrepo_modules.run.flags import ProgramFlags, open_executors, open_program
from ckrepo_modules.run.measure import measure_jobs, plan_jobs
from ckrepo_modules.run.sweep import Sweep


def replay(
    entry: Entry,
    *,
    point: str = "",
    path: Path | None = None,
    device: str | None = None,
    repetitions: Count | None = None,
    timeout: Seconds = DEFAULT_TIMEOUT,
    threshold: Fraction = 0.05,
    record: str | None = None,
) -> dict[str, Any]:
    """Measure a recorded point again, say what differs, and compare. This executes the program's code.

    Args:
        point: The point's id, or its start, as `table` shows it. An experiment of one point needs none.
        path: The program's directory, if it is not an entry.
        device: By default the recorded device if this machine has it, else the usual one.
        repetitions: Samples to take.
        timeout: The limit for the build, and for each launch.
        threshold: The change that counts as faster or slower.
        record: An experiment that keeps the new point.
    """
    old = _find_point(entry, point)
    provenance = old["provenance"]
    if provenance.get("origin") != "measured":
        raise CkError(f"point {old['point']} was not measured by ck-lite, so no program here can repeat it")
    if any(letter in old.get("program", "") for letter in "*?"):
        raise CkError(f"point {old['point']} does not name one program")
    flags = ProgramFlags(
        path=path,
        variant=[old["variant"]],
        dataset=[old["dataset"]] if old.get("dataset") else None,
        device=[device] if device else _recorded_device(old),
    )
    try:
        program = open_program(Target("", "program", old.get("program", "")), flags)
    except CkError as error:
        raise error if path else type(error)(f"{error}; --path gives the program's directory") from None
    sweep = Sweep(program, flags, _allowed_values(program, old), seed=provenance.get("seed", 0))
    several_processes = len(set(old.get("processes", ()))) > 1
    timing = TimingFlags(repetitions=repetitions, cold_cache=provenance.get("cold_cache", False))
    protocol = timing.protocol(timeout, planned=None, verdicts=int(several_processes))
    recording, swept = RecordFlags(record=record, again=True), provenance.get("swept", ())
    with open_executors(program, flags) as executors, RunRecord("replay", recording, swept) as run:
        points = list(measure_jobs({executors[0]: plan_jobs(sweep, executors[0])[:1]}, protocol, run).values())
    comparison = compare_pairs([(describe_point(old), points[0], old)], threshold=threshold, interleaved=False)
    differences = _differences(old, points[0])
    comparison["notes"] = [note for note in comparison["notes"] if "differ" not in note]
    result = describe_run(program, executors, points, run)
    result["notes"] += differences or ["The source, device and driver are the same as recorded."]
    result |= {"recorded": old, "differences": differences, "rows": comparison["rows"], "comparison": comparison}
    raise_on_failure(result)
    return result


def _find_point(entry: Entry, start: str) -> Point:
    points = {point["point"]: point for point in read_points(entry)}
    matching = [key for key in points if key.startswith(start.lower())]
    if not matching:
        raise CkError(f"{entry} has no point {start!r}{suggest(start, points)}" if start else f"{entry} has no points")
    if len(matching) > 1:
        raise CkError(
            f"{len(matching)} points of {entry} fit; choose one with --point=ID, from `ck-lite table {entry}`"
        )
    return points[matching[0]]


def _recorded_device(point: Point) -> list[str] | None:
    recorded = run_device(point)
    if recorded.get("platform") == "host":
        return None
    same = [
        one
        for one in find_devices(all_backends())
        if all(one.facts[key] == recorded.get(key) for key in ("name", "platform"))
    ]
    return [str(same[0].index)] if same else None


def _allowed_values(program: Program, point: Point) -> dict[str, list[Scalar]]:
    """A record may be a stranger's, so it can set nothing that `program.yaml` does not offer."""
    variant = program.variant(point["variant"])
    values: dict[str, list[Scalar]] = {}
    for name, value in recorded_params(point["params"]).items():
        parameter = program.params.get(name)
        listed: Any = variant.tune.get(name) or ([parameter.default, *(parameter.choices or ())] if parameter else [])
        values[name] = [one for one in listed if one is not None and recorded_value(one) == value][:1]
        is_free = name not in variant.tune and not (parameter and isinstance(value, str))
        if not isinstance(value, Scalar) or not (is_free or values[name]):
            raise CkError(
                f"the point has {name}={str(value)[:80]!r}, which program.yaml does not list; `run` takes it by hand"
            )
        values[name] = [value] if is_free else values[name]
    return values


def _differences(old: Point, new: Point) -> list[str]:
    same = {new["provenance"]["format_1_hash"]: new["provenance"]["source_hash"]}

    def facts(point: Point) -> dict[str, Any]:
        provenance = point["provenance"]
        device = provenance.get("device", {})
        return {
            "source": same.get(source := provenance.get("source_hash", ""), source)[:12],
            "dataset": provenance.get("details", {}).get("dataset_checksum", "")[:12],
            "build options": point.get("options", ""),
            "compiler": provenance.get("compiler") if "compiler" in old["provenance"] else None,
            "device": device.get("name"),
            "driver": f"{device.get('platform')} {device.get('driver')}",
            "machine": provenance.get("host", {}).get("machine"),
            "ck-lite version": provenance.get("version"),
        }

    before, now = facts(old), facts(new)
    return [f"{name} differs: recorded {before[name]}, now {now[name]}" for name in before if before[name] != now[name]]
