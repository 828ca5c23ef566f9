"""Runs shell commands where they stand, in rounds, until their times can be told apart."""

import os
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from ckrepo import CkError
from ckrepo.values import Count, Fraction, Seconds
from ckrepo_modules.common.point import Status
from ckrepo_modules.common.statistics import noise
from ckrepo_modules.device.description import host_device
from ckrepo_modules.device.worker import PointFailure, describe_exit
from ckrepo_modules.engine.protocol import MAX_REPETITIONS, Measurement
from ckrepo_modules.engine.stopping_rule import is_settled
from ckrepo_modules.runners.command.process import Outcome, run_command
from ckrepo_modules.verdict.judge import DEFAULT_THRESHOLD

_FEWEST_ROUNDS = 8
_LEAST_SECONDS = 0.3  # for each command; a shorter look would show only the machine's state at that moment
_COLD_MS = 100  # in a longer run, cold caches hardly show
_WANTED_NOISE = 0.02
_LOG_CHARACTERS = 8000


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


@dataclass(eq=False)
class Command:
    text: str
    prepare: str = ""
    status: Status = "ok"
    message: str = ""
    log: str = ""
    samples: dict[str, list[float]] = field(default_factory=dict)

    def sample(self, allowed: Sequence[int]) -> None:
        try:
            if self.prepare:
                _run(self.prepare, [0], "its --prepare")
            outcome = _run(self.text, allowed, "it")
        except PointFailure as failure:
            self.status, self.message, self.log, self.samples = failure.status, str(failure), failure.log, {}
            return
        for name in ("time_ms", "cpu_ms", "peak_mb"):
            self.samples.setdefault(name, []).append(getattr(outcome, name))

    def less(self, shell: "Command", name: str) -> list[float]:
        """Its samples without the shell's own."""
        start = median(shell.samples.get(name, [0]))
        return [max(0.0, sample - start) for sample in self.samples[name]]


def _run(text: str, allowed: Sequence[int], subject: str) -> Outcome:
    outcome = run_command(["/bin/sh", "-c", text], Path.cwd(), os.environ, stdout=Path(os.devnull))
    if outcome.code not in allowed:
        advice = "; if that is no failure, list it in --exit-status" * (subject == "it" and 0 < outcome.code < 126)
        message = f"{subject} {describe_exit(outcome.code)}{advice}"
        raise PointFailure("crashed", message, outcome.errors[-_LOG_CHARACTERS:])
    return outcome


def time_commands(commands: list[Command], rules: SamplingFlags) -> float:
    """Fill in their samples. The shell's start is timed in the same rounds and taken off, and is returned."""
    shell, started = Command(":"), time.monotonic()
    rounds, next_look = _warm_up(commands, rules), _FEWEST_ROUNDS
    shell.sample([0])
    while (working := [one for one in commands if one.status == "ok"]) and rounds != rules.repetitions:
        seconds = (time.monotonic() - started) / len(commands)
        if not rules.repetitions and rounds >= _FEWEST_ROUNDS:
            if seconds > rules.max_time:
                break
            if seconds > _LEAST_SECONDS and rounds >= next_look:
                if _is_clear([one.less(shell, "time_ms") for one in working], rules.threshold):
                    break
                next_look = rounds * 5 // 4
        shell.sample([0])
        _take_round(commands, rules)
        rounds += 1
    for one in working:
        one.samples |= {name: one.less(shell, name) for name in ("time_ms", "cpu_ms")}
    return median(shell.samples.get("time_ms", [0]))


def _warm_up(commands: list[Command], rules: SamplingFlags) -> int:
    """How many of these rounds count after all."""
    for _ in range(1 if rules.warmup is None else rules.warmup):
        _take_round(commands, rules)
    if rules.warmup is None and all(one.samples["time_ms"][0] >= _COLD_MS for one in commands if one.status == "ok"):
        return 1
    for one in commands:
        one.samples = {}
    return 0


def _take_round(commands: list[Command], rules: SamplingFlags) -> None:
    """The order is random, since a fixed one can fall into step with the system's scheduler."""
    for one in random.sample(commands, len(commands)):
        if one.status == "ok":
            one.sample(rules.exit_status or [0])


def _is_clear(times: list[list[float]], threshold: float) -> bool:
    """Whether each median is well known, and each ratio to the fastest shows a change or rules one out."""
    if any((noise(own) or 0) > _WANTED_NOISE for own in times):
        return False
    fastest, *others = (Measurement(host_device(), samples={"time_ms": own}) for own in sorted(times, key=median))
    return all(is_settled(other, fastest, threshold, len(others)) for other in others)
