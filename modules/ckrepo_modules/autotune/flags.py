"""The flags that live and replayed searches share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ckrepo import CkError
from ckrepo.values import Count, Seconds
from ckrepo_modules.common.metrics import Objective, ObjectiveFlags

NONE = "none"
USUAL_EVALUATIONS = 500
USUAL_SECONDS = 60.0


@dataclass(frozen=True, kw_only=True)
class SearchFlags(ObjectiveFlags):
    """
    Args:
        budget: How long the command may take, such as 60s or 5m.
        evaluations: How many configurations to try for each problem, counting failed and reused ones.
        strategy: model, random, exhaustive, or a plugin's.
        seed: The seed of the search.
        objective: The metric to improve, or an expression of metrics and parameters. By default it is time_ms.
        pareto: Two or three metrics. Search for the configurations that no other beats in all of them.
        warm_start: The experiments whose points guide the search, or none.
        space: A T1 file whose values and conditions narrow the search. With nothing to tune, its space is counted.
        dry_run: Only count the valid configurations.
    """

    budget: Seconds | None = None
    evaluations: Count | None = None
    strategy: str = "model"
    seed: int = 0
    pareto: list[str] | None = None
    warm_start: list[str] | None = None
    space: Path | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed < 0:
            raise CkError(f"bad value {self.seed} for --seed: expected 0 or more")
        if self.pareto is not None and not 2 <= len(set(self.pareto)) == len(self.pareto) <= 3:
            raise CkError("--pareto takes two or three different metrics, as in --pareto=time_ms,energy_j")

    def led_by(self, front: Sequence[Objective]) -> Self:
        """With no --objective, the choice is made for the first metric of --pareto."""
        if self.objective or not front:
            return self
        return replace(self, objective=front[0].expression, maximize=front[0].maximize, minimize=None)

    @property
    def unbounded(self) -> bool:
        """Whether the search would go on for longer than anyone has asked."""
        return self.budget is None and self.evaluations is None and self.strategy != "exhaustive"


@dataclass(frozen=True, kw_only=True)
class WorkloadFlags:
    """
    Args:
        plan: Tune all problems of this plan together, and make a rule that picks among the winners.
        cases: The same for the rows of a CSV file. It has a column for each size, and may have one called weight.
        keep: The most configurations that the rule may pick among. With 1, it gives the most robust one.
    """

    plan: str | None = None
    cases: Path | None = None
    keep: Count | None = None

    def __post_init__(self) -> None:
        if self.plan is not None and self.cases:
            raise CkError("give --plan or --cases, not both")

    @property
    def given(self) -> bool:
        return self.plan is not None or bool(self.cases or self.keep)


@dataclass(frozen=True, kw_only=True)
class CompilerFlags:
    """
    Args:
        compiler_flags: Search the flags of GCC or Clang, and give the few that beat -O3.
        flag_space: A `compiler` entry of CK's, whose flags take the place of those that the compiler lists.
    """

    compiler_flags: bool = False
    flag_space: str | None = None
