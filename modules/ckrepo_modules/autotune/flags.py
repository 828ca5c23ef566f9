"""The flags that live and replayed searches share. Every `run` reads them, so this imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path

from ckrepo import CkError
from ckrepo.values import Count, Seconds
from ckrepo_modules.common.point import more_is_better

NONE = "none"
USUAL_EVALUATIONS = 500


@dataclass(frozen=True)
class SearchFlags:
    """
    Args:
        budget: How long the command may take, such as 60s or 5m.
        evaluations: How many configurations to try for each problem, counting failed and reused ones.
        strategy: model, random, exhaustive, or a plugin's.
        seed: The seed of the search.
        objective: The metric to improve, or an expression of metrics and parameters.
        maximize: Whether more of the objective is better. By default it is for rates such as gflops.
        warm_start: The experiments whose points guide the search, or none.
        space: A T1 file whose values and conditions narrow the search. With nothing to tune, its space is counted.
        dry_run: Only count the valid configurations.
    """

    budget: Seconds | None = None
    evaluations: Count | None = None
    strategy: str = "model"
    seed: int = 0
    objective: str = "time_ms"
    maximize: bool | None = None
    warm_start: list[str] | None = None
    space: Path | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise CkError(f"bad value {self.seed} for --seed: expected 0 or more")

    @property
    def sign(self) -> int:
        """A cost is the objective times this, so that less is always better."""
        return -1 if more_is_better(self.objective, self.maximize) else 1

    @property
    def unbounded(self) -> bool:
        """Whether the search would go on for longer than anyone has asked."""
        return self.budget is None and self.evaluations is None and self.strategy != "exhaustive"
