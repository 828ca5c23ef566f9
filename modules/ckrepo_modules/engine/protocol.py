"""How to measure, and what comes of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ckrepo.timers import TimerRow
from ckrepo_modules.common.point import NOT_VERIFIED, Status
from ckrepo_modules.device.description import Device
from ckrepo_modules.program.description.model import Problem
from ckrepo_modules.program.description.schema import Scalar
from ckrepo_modules.program.runner import Verdict

MAX_REPETITIONS = 1_000_000
DEFAULT_TIMEOUT = 60.0
PREPARATION_SECONDS = 1800  # a float64 reference can take far longer than any kernel
SETTLED_MS = 20.0  # in a launch this long, cold caches and clocks no longer show
PREPARING, FIRST_LAUNCH = "preparing", "first launch"  # steps that a worker announces

_MOST_SAMPLES = 100
_SLOW_POINT_SECONDS = 5.0  # past this, a point gets fewer samples than `least`
_FEWEST_SAMPLES = 3


@dataclass(frozen=True)
class Protocol:
    repetitions: int | None = None  # of each point, over all processes; None goes by `seconds` and `least`
    seconds: float = 0.2  # of sampling that a point gets
    least: int = 10  # samples that a point gets, unless it is very slow
    processes: int = 1
    paired: bool = False  # every point of a batch gets the same number of samples, in many short rounds
    threshold: float | None = None  # of a pair's verdict: go on until that is clear among this many `cases`...
    cases: int = 1
    max_noise: float | None = None  # ...and until each interval is this tight...
    max_time: float = 30.0  # ...or a batch has taken this many seconds
    timeout: float = DEFAULT_TIMEOUT  # seconds, for a build and for each launch
    cold_cache: bool = False
    warms_up: bool = True  # a short job leads each of its turns with repetitions that do not count
    observers: tuple[str, ...] = ()
    quick: bool = False  # a search's quick trial, for which any recorded point can stand in
    best_ms: float | None = None  # of a search so far
    cutoff_ms: float | None = None  # a point whose launch is slower is verified, but not sampled further
    first_launch_timeout: float | None = None  # seconds after which a first launch is given up as hopeless
    save_outputs: Path | None = None
    baseline: "Protocol | None" = None  # a briefer one for the baseline, whose samples are spread over the rounds

    @property
    def first_launch_limit(self) -> float:
        return min(self.timeout, self.first_launch_timeout or self.timeout)

    def samples_in(self, process: int, cost: float) -> int:
        """How many samples one process takes of a point whose repetition costs this many seconds."""
        if self.repetitions:
            share, left_over = divmod(self.repetitions, self.processes)
            return max(1, share + (process % self.processes < left_over))
        cost = max(cost, 1e-9)
        least = min(self.least, max(_FEWEST_SAMPLES, int(_SLOW_POINT_SECONDS / cost)))
        total = max(least, min(_MOST_SAMPLES, int(self.seconds / cost)))
        # Under three, one stray sample would be the process's median.
        fewest = min(least, _FEWEST_SAMPLES) if cost < self.seconds else 1
        return max(fewest, math.ceil(total / self.processes))


def repetition_seconds(metrics: Mapping[str, float]) -> float:
    """How long a repetition takes in all, which for a command is more than the time that counts."""
    return (metrics.get("wall_ms", metrics["time_ms"]) + metrics.get("prepare_ms", 0)) / 1e3


class Order(NamedTuple):
    """A job, less the program and the device, which its worker has already."""

    program: Any  # a key by which the worker knows it
    variant: str
    problem: Problem
    tuning: dict[str, Scalar]


class Admission(NamedTuple):
    """What a worker found when it built and verified a job."""

    verdict: Verdict
    compiler: str
    passed: object  # the checksum of its right outputs
    input_seconds: float  # for making the inputs and the reference
    doubt: str  # why its reference verifies nothing
    checks: Sequence[str]


@dataclass
class Measurement:
    """What became of one job. `device` is the one that measured it."""

    device: Device
    status: Status = "ok"
    message: str = ""
    log: str = ""
    printed: str = ""  # what the job itself printed while it was verified
    compiler: str = ""
    verified: bool = False
    checks: list[str] = field(default_factory=list)
    complete: bool = True  # False if it was cut short for being slow, so that it cannot stand in for a full one
    metrics: dict[str, float] = field(default_factory=dict)
    samples: dict[str, list[float]] = field(default_factory=dict)
    processes: list[int] = field(default_factory=list)
    crowding: list[float] = field(default_factory=list)  # after each process's turn
    timers: list[TimerRow] = field(default_factory=list)
    read: dict[str, str] = field(default_factory=dict)  # its dependencies

    def doubt(self, reason: str) -> None:
        """Note why its reference verifies nothing, if there is a reason."""
        if reason:
            self.verified, self.checks, self.message = False, [], NOT_VERIFIED + reason
