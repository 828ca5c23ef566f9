"""`time`: shell commands in the present directory, with no program to write."""

from collections import Counter
from pathlib import Path
from typing import Any

from ckrepo import CkError
from ckrepo.actions import OtherKeys
from ckrepo.errors import VerdictError
from ckrepo.names import random_uid
from ckrepo.release import VERSION
from ckrepo.terminal import count_of, format_table, format_value
from ckrepo.values import Words
from ckrepo_modules.common.point import Point, Provenance, describe_point, is_failure
from ckrepo_modules.common.privacy import Scrubber, own_names
from ckrepo_modules.common.statistics import median_interval, middle
from ckrepo_modules.device.description import host_device
from ckrepo_modules.device.lock import hold_hardware
from ckrepo_modules.engine.privacy import scrubbed_text
from ckrepo_modules.experiment.order import timestamp_now
from ckrepo_modules.history.placeholders import QUOTE_THEM, command_cases, filled, may_be_unquoted, shown
from ckrepo_modules.history.shell_commands import Command, SamplingFlags, time_commands
from ckrepo_modules.program.description.schema import Scalar
from ckrepo_modules.program.git_state import work_tree_state
from ckrepo_modules.verdict.judge import BROKEN_CODE, Row, compare_pairs
from ckrepo_modules.verdict.output import interval_text


def time(
    *,
    commands: Words | None = None,
    sampling: SamplingFlags,
    record: str | None = None,
    tags: list[str] | None = None,
    params: OtherKeys,
) -> dict[str, Any]:
    """Time shell commands in the present directory, in turns, and say how many times faster the fastest is.

    Give each command as one quoted word, as in `time 'gzip -1 -c f' 'gzip -9 -c f'`. Any other flag lists the values
    of a placeholder: `time 'gzip -{level} -c f' --level=1..9`. The exit status is 4 if a command fails.

    Args:
        commands: The commands. On the command line they need no flag.
        record: The experiment that keeps the points.
        tags: Tags to add to that experiment.
    """
    if not commands or not all(command.strip() and "\0" not in command for command in commands):
        raise CkError(QUOTE_THEM)
    if tags and record is None:
        raise CkError("--tags are for the experiment that --record names")
    cases = command_cases(commands, sampling.prepare or "", params)
    entry = None
    if record is not None:
        from ckrepo_modules.experiment.destination import add_tags, open_for_recording

        add_tags(entry := open_for_recording(record), tags or ())
    timed = [Command(filled(text, own), filled(sampling.prepare or "", own)) for text, own in cases]
    with hold_hardware(["cpu"]):
        shell_ms = time_commands(timed, sampling)
    provenance = _provenance(shell_ms, is_recorded=bool(entry))
    points = [_point(command, *case, provenance) for command, case in zip(timed, cases, strict=True)]
    seen, names = Counter[str](), []
    for point, own in zip(points, cases, strict=True):  # one command given twice is two cases, which shows the noise
        seen[case := describe_point(point)] += 1
        point["variant"] += (number := f" #{seen[case]}" * (seen[case] > 1))
        names.append(shown(*own) + number)
    result = {"points": points, "commands": names, "shell_ms": shell_ms}
    result |= _verdicts(points, names, sampling.threshold)
    if entry:
        from ckrepo_modules.experiment.batches import add_points

        add_points(entry, points)
        result |= {"experiment": entry.cid, "path": str(entry.path)}
    if failed := sum(is_failure(point["status"]) for point in points):
        advice = f"; {QUOTE_THEM}" * (len(commands) > 1 and may_be_unquoted(commands))
        message = f"{failed} of {count_of(len(points), 'command')} failed{advice}"
        raise VerdictError(message, code=BROKEN_CODE, result=result)
    return result


def _provenance(shell_ms: float, *, is_recorded: bool) -> Provenance:
    device = host_device()
    return {
        "origin": "measured",
        "run_id": random_uid(),
        "action": "time",
        "version": VERSION,
        "device": device.record(),
        "host": device.host,
        "ran_on": "host",
        "details": {"shell_ms": shell_ms},
        **(work_tree_state(Path.cwd()) if is_recorded else {}),
    }


def _point(command: Command, template: str, params: dict[str, Scalar], provenance: Provenance) -> Point:
    hide = Scrubber(f"{template} {params}", own_names())
    point: Point = {
        "point": random_uid(),
        "timestamp": timestamp_now(),
        "variant": hide(template),
        "params": hide(params),
        "status": command.status,
        "verified": False,
        "metrics": {name: middle(values) for name, values in command.samples.items()},
        "samples": command.samples,
        "provenance": provenance,
    }
    if command.status != "ok":
        point["message"], point["log"] = (
            scrubbed_text(text, Path.cwd(), True) for text in (command.message, command.log)
        )
    return point


def _verdicts(points: list[Point], names: list[str], threshold: float) -> dict[str, Any]:
    """Each of the others against the fastest."""
    working = [at for at, point in enumerate(points) if point["status"] == "ok"]
    if not working:
        return {"fastest": None, "rows": []}
    best = min(working, key=lambda at: points[at]["metrics"]["time_ms"])
    pairs = [(names[at], points[at], points[best]) for at in working if at != best]
    return {"fastest": names[best], "rows": compare_pairs(pairs, threshold=threshold, interleaved=True)["rows"]}


def _sentence(fastest: str, row: Row) -> str:
    interval = interval_text(row)
    ratio = f"{format_value(row['ratio'])} times as fast as" if row["ratio"] else "too fast to compare with"
    reason = {"slower": "faster", "faster": "slower"}.get(row["verdict"], row["verdict"])
    reason += f", {row['reason']}" if row["reason"] else ""
    return f"{fastest!r} is {ratio} {row['case']!r}{f' ({interval})' if interval else ''}: {reason}"


def show_time(result: dict[str, Any]) -> str:
    rows, lines = [], [_sentence(result["fastest"], row) for row in result["rows"]]
    for text, point in zip(result["commands"], result["points"], strict=True):
        times, metrics = point["samples"].get("time_ms", []), point["metrics"]
        interval = "..".join(map(format_value, median_interval(times) or ()))
        rows.append(
            [
                text,
                point["status"],
                metrics.get("time_ms"),
                interval,
                *map(metrics.get, ("cpu_ms", "peak_mb")),
                len(times),
            ]
        )
        if point["status"] != "ok":
            lines += [
                f"{describe_point(point)}: {point['message']}",
                *(f"    {line}" for line in point["log"].splitlines()[-8:]),
            ]
    lines += [f"recorded in {result['path']}"] if "path" in result else []
    table = format_table(["command", "status", "time ms", "95% interval", "cpu_ms", "peak_mb", "runs"], rows)
    return "\n\n".join(filter(None, [table, "\n".join(lines)]))
