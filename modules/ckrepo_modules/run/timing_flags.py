"""The flags that say how often a point is sampled, and in how many processes."""

from dataclasses import dataclass
from pathlib import Path

from ckrepo import CkError
from ckrepo.settings import load_settings
from ckrepo.values import Count, Fraction, Seconds
from ckrepo_modules.engine.protocol import MAX_REPETITIONS, Protocol
from ckrepo_modules.verdict.significance import processes_needed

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
