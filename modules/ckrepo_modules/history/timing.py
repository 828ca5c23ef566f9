"""`time`: shell commands in the present directory, with no program to write."""

import itertools
import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ckrepo import CkError
from ckrepo.actions import OtherKeys, spell_flag
from ckrepo.errors import VerdictError
from ckrepo.names import random_uid
from ckrepo.release import VERSION
from ckrepo.request import advise_on_flag
from ckrepo.terminal import count_of, format_table, format_value
from ckrepo.values import Count, Fraction, Seconds, Words
from ckrepo_modules.common.point import Point, Provenance, describe_point, is_failure
from ckrepo_modules.common.privacy import Scrubber, own_names
from ckrepo_modules.common.statistics import median_interval, middle
from ckrepo_modules.device.description import host_device
from ckrepo_modules.device.lock import hold_hardware
from ckrepo_modules.engine.privacy import scrubbed_text
from ckrepo_modules.engine.protocol import MAX_REPETITIONS
from ckrepo_modules.experiment.order import timestamp_now
from ckrepo_modules.history.shell_commands import Command, Rules, time_commands
from ckrepo_modules.program.description.schema import Parameter, Scalar
from ckrepo_modules.program.description.values import parameter_values
from ckrepo_modules.program.git_state import work_tree_state
from ckrepo_modules.verdict.judge import BROKEN_CODE, DEFAULT_THRESHOLD, Row, compare_pairs

MAX_COMMANDS = 1000
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_NUMBERS = re.compile(r"(-?(0|[1-9]\d*)(\.\.-?\d+(:[x*]?\d+)?)?(,|$))+")
_DECIMAL_RANGE = re.compile(r"-?\d+(\.\d+)?\.\.-?\d+(\.\d+)?:[x*]?[\d.]+")


@dataclass(frozen=True)
class SamplingFlags:
    """
    Args:
        prepare: A command that runs before each repetition, and is not timed.
        repetitions: Samples of each command. By default it stops once the verdicts are clear.
        warmup: Runs of each command that do not count. By default one, if that takes under 0.1 s.
        max_time: How long it may spend on each command, once that has 8 samples.
        threshold: The change that counts as faster or slower.
        exit_status: The statuses that mean success. By default only 0 does.
    """

    prepare: str | None = None
    repetitions: Count | None = None
    warmup: int | None = None
    max_time: Seconds = 2.0
    threshold: Fraction = DEFAULT_THRESHOLD
    exit_status: list[int] | None = None

    def __post_init__(self) -> None:
        if not all(0 <= (count or 0) <= MAX_REPETITIONS for count in (self.repetitions, self.warmup)):
            raise CkError(f"--repetitions and --warmup take a count of at most {MAX_REPETITIONS:,}")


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
        raise CkError("give each command as one quoted word, as in: ck-lite time 'gzip -1 -c f' 'gzip -9 -c f'")
    if tags and record is None:
        raise CkError("--tags are for the experiment that --record names")
    cases = _cases(commands, sampling.prepare or "", params)
    entry = None
    if record is not None:
        from ckrepo_modules.experiment.destination import add_tags, open_for_recording

        add_tags(entry := open_for_recording(record), tags or ())
    timed = [Command(_filled(text, own), _filled(sampling.prepare or "", own)) for text, own in cases]
    rules = Rules(
        sampling.repetitions, sampling.warmup, sampling.max_time, sampling.threshold, sampling.exit_status or [0]
    )
    with hold_hardware(["cpu"]):
        shell_ms = time_commands(timed, rules)
    provenance = _provenance(shell_ms, is_recorded=bool(entry))
    points = [_point(command, *case, provenance) for command, case in zip(timed, cases, strict=True)]
    seen = Counter[str]()
    for point in points:  # one command given twice is two cases, which shows how large the noise is
        seen[case := describe_point(point)] += 1
        point["variant"] += f" #{seen[case]}" * (seen[case] > 1)
    result = {"points": points, "commands": [one.text for one in timed], "shell_ms": shell_ms}
    result |= _verdicts(points, timed, sampling.threshold)
    if entry:
        from ckrepo_modules.experiment.batches import add_points

        add_points(entry, points)
        result |= {"experiment": entry.cid, "path": str(entry.path)}
    if failed := sum(is_failure(point["status"]) for point in points):
        raise VerdictError(f"{failed} of {count_of(len(points), 'command')} failed", code=BROKEN_CODE, result=result)
    return result


def _cases(commands: list[str], prepare: str, given: OtherKeys) -> list[tuple[str, dict[str, Scalar]]]:
    """Each command in turn, with every combination of the values that it names."""
    named = {name for text in (*commands, prepare) for name in _PLACEHOLDER.findall(text)}
    values = {}
    for key, value in given.items():
        if (name := key.removeprefix("param.")) not in named:
            advice = advise_on_flag(spell_flag(key), list(map(spell_flag, given.flags)), "", otherwise="")
            raise CkError(f"time has no flag {spell_flag(key)}, and no command holds {{{name}}}{advice}")
        values[name] = _values(name, value)
    cases: list[tuple[str, dict[str, Scalar]]] = []
    for text in commands:
        own = {name: listed for name, listed in values.items() if name in _PLACEHOLDER.findall(f"{text} {prepare}")}
        if len(cases) + math.prod(map(len, own.values())) > MAX_COMMANDS:
            raise CkError(f"that makes more than {MAX_COMMANDS:,} commands; list fewer values")
        cases += [(text, dict(zip(own, chosen, strict=True))) for chosen in itertools.product(*own.values())]
    return cases


def _values(name: str, given: Any) -> list[Scalar]:
    """A word reaches its command as it was typed, so only those that print the same become numbers."""
    text = ",".join(map(str, given)) if isinstance(given, list | tuple | range) else str(given)
    if _NUMBERS.fullmatch(text) or _DECIMAL_RANGE.fullmatch(text):
        return parameter_values(name, text, Parameter(), 1 if _NUMBERS.fullmatch(text) else 1.0)
    words = [str(word) for word in given] if isinstance(given, list | tuple) else text.split(",")
    is_decimal = all(re.fullmatch(r"-?\d+\.\d+", word) and str(float(word)) == word for word in words)
    return list(dict.fromkeys(map(float, words) if is_decimal else words))


def _filled(text: str, values: dict[str, Scalar]) -> str:
    """Other braces stay, as awk and the shell need theirs."""
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), text)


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


def _verdicts(points: list[Point], timed: list[Command], threshold: float) -> dict[str, Any]:
    """Each of the others against the fastest."""
    working = [at for at, point in enumerate(points) if point["status"] == "ok"]
    if not working:
        return {"fastest": None, "rows": []}
    best = min(working, key=lambda at: points[at]["metrics"]["time_ms"])
    pairs = [(timed[at].text, points[at], points[best]) for at in working if at != best]
    return {"fastest": timed[best].text, "rows": compare_pairs(pairs, threshold=threshold, interleaved=True)["rows"]}


def _sentence(fastest: str, row: Row) -> str:
    interval = "..".join(f"{bound:.3g}" for bound in row["interval"] or ())
    ratio = f"{row['ratio']:.3g} times as fast as" if row["ratio"] else "too fast to compare with"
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
