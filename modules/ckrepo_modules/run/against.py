"""`run --against`: two programs or revisions, interleaved, with verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ckrepo import CkError
from ckrepo.values import Fraction
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.run.measure import measure_batches
from ckrepo_modules.run.own_code import OwnCode
from ckrepo_modules.run.pairs import Pair
from ckrepo_modules.verdict.files import check_file, write_comparison
from ckrepo_modules.verdict.judge import DEFAULT_THRESHOLD, Comparison, compare_pairs, pair_label, raise_on_bad_news


@dataclass(frozen=True)
class AgainstFlags:
    """
    Args:
        against: The old side of a comparison: program:NAME, a directory, git:REVISION of this program, point:ID as
            it was recorded, or a dict.
        threshold: With --against, the change that counts as faster or slower.
        strict: With --against, fail on an inconclusive case too.
        format: With --against, markdown prints only the verdicts, for a pull request.
        file: With --against, also write the verdicts (.md, .txt) or a plot of the ratios (.png, .svg, .pdf).
    """

    against: str | dict[str, Any] | None = None
    threshold: Fraction = DEFAULT_THRESHOLD
    strict: bool = False
    format: Literal["text", "markdown"] | None = None
    file: Path | None = None

    def __post_init__(self) -> None:
        if not self.against and (self.file or self.format):
            name = "file" if self.file else "format"
            raise CkError(f"--{name} goes with --against; --param.{name} sets a program's own {name}")
        check_file(self.file)

    def write(self, comparison: Comparison, subject: str) -> dict[str, Any]:
        """The keys that the form of the output adds to the result."""
        title = f"{subject} against {self.against if isinstance(self.against, str) else 'the old program'}"
        return {"format": self.format} | (write_comparison(comparison, self.file, title, []) if self.file else {})

    def raise_on_bad_news(self, result: dict[str, Any]) -> None:
        raise_on_bad_news(result["comparison"], result)


def measure_against(
    pairs: Mapping[Executor, list[Pair]],
    protocol: Protocol,
    record: RunRecord,
    flags: AgainstFlags,
) -> tuple[list[Point], dict[str, Any]]:
    """The points of both sides, and the keys that the comparison adds to the result."""
    protocol = replace(protocol, paired=True, seconds=4 * protocol.seconds)
    if not protocol.repetitions:
        count = sum(map(len, pairs.values()))
        max_time = protocol.max_time if protocol.max_noise else protocol.max_time / max(count, 1)
        protocol = replace(protocol, threshold=flags.threshold, cases=count, max_time=max_time)
    batches = {executor: [[job for job in pair if job] for pair in own] for executor, own in pairs.items()}
    programs = {side: job.program for own in pairs.values() for pair in own for side, job in enumerate(pair) if job}
    own_code = OwnCode(programs[0], programs[1]).check if len(programs) == 2 else None
    details = {
        job: {"of": programs[min(programs)].name, "pair": number, "side": side}
        for number, pair in enumerate(pair for own in pairs.values() for pair in own)
        for side, job in zip(("new", "old"), pair, strict=True)
        if job
    }
    measured = measure_batches(batches, protocol, record, own_code, details)
    sides = [[measured[job] if job else None for job in pair] for own in pairs.values() for pair in own]
    cases = [(pair_label(new, old, several_devices=len(pairs) > 1), new, old) for new, old in sides]
    comparison = compare_pairs(cases, threshold=flags.threshold, interleaved=True, strict=flags.strict)
    points = [point for pair in sides for point in pair if point]
    return points, {"rows": comparison["rows"], "comparison": comparison, "cases": cases}


def points_that_count(cases: list[tuple[str, Point | None, Point | None]]) -> list[Point]:
    """Those whose failure fails the run. The base's does not where an edit has mended it."""
    points = []
    for _, new, old in cases:
        is_mended = new and old and new["provenance"]["source_hash"] != old["provenance"]["source_hash"]
        points += [point for point in (new, None if is_mended else old) if point]
    return points
