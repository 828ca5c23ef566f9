"""Runs shell commands where they stand, in rounds, until their times can be told apart."""

import os
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

from ckrepo_modules.common.point import Status
from ckrepo_modules.common.statistics import noise
from ckrepo_modules.device.worker import PointFailure, describe_exit
from ckrepo_modules.runners.command.process import Outcome, run_command
from ckrepo_modules.verdict.evidence import paired_differences, weigh_pairs

_FEWEST_ROUNDS = 8
_LEAST_SECONDS = 0.3  # for each command; a shorter look would show only the machine's state at that moment
_COLD_MS = 100  # in a longer run, cold caches hardly show
_WANTED_NOISE = 0.02
_CLEAR_P = 0.005  # as it looks after every few rounds
_LOG_CHARACTERS = 8000


class Rules(NamedTuple):
    repetitions: int | None
    warmup: int | None
    max_time: float  # for each command
    threshold: float
    exit_status: Sequence[int]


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


def time_commands(commands: list[Command], rules: Rules) -> float:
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


def _warm_up(commands: list[Command], rules: Rules) -> int:
    """How many of these rounds count after all."""
    for _ in range(1 if rules.warmup is None else rules.warmup):
        _take_round(commands, rules)
    if rules.warmup is None and all(one.samples["time_ms"][0] >= _COLD_MS for one in commands if one.status == "ok"):
        return 1
    for one in commands:
        one.samples = {}
    return 0


def _take_round(commands: list[Command], rules: Rules) -> None:
    """The order is random, since a fixed one can fall into step with the system's scheduler."""
    for one in random.sample(commands, len(commands)):
        if one.status == "ok":
            one.sample(rules.exit_status)


def _is_clear(times: list[list[float]], threshold: float) -> bool:
    """Whether each median is well known, and each ratio to the fastest shows a change or rules one out."""
    if any((noise(own) or 0) > _WANTED_NOISE for own in times):
        return False
    fastest, limit = min(times, key=median), 1 + threshold
    for own in (own for own in times if own is not fastest):
        ratio, interval, p, *_ = weigh_pairs(paired_differences(own, fastest, None, None))
        is_same = interval is not None and 1 / limit <= interval[0] and interval[1] <= limit
        if not is_same and not ((ratio or 1) > limit and (p or 0) * (len(times) - 1) < _CLEAR_P):
            return False
    return True
