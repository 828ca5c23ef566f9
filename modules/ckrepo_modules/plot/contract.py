"""What a kind of plot gets and returns. The hook `ck_plot_kinds` maps a name to a `PlotKind`."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from matplotlib.axes import Axes

from ckrepo import CkError
from ckrepo_modules.common.metrics import Objective, ObjectiveFlags
from ckrepo_modules.compare.spread import Errors
from ckrepo_modules.experiment.objectives import objective_of
from ckrepo_modules.experiment.table import Table


@dataclass(frozen=True)
class Chart:
    """What the user asked for. Where a field is None, the kind chooses."""

    table: Table  # the newest point of each case; failed points too, which must not be drawn as results
    history: Table  # every chosen point, oldest first
    y: str  # a column or an expression
    x: str | None = None
    by: list[str] | None = None
    log: bool | None = None
    errors: Errors = "interval"
    captions: list[str] = field(default_factory=list)  # append what the reader has to know; it goes under the plot
    ranking: ObjectiveFlags = field(default_factory=ObjectiveFlags)

    def objective(self) -> Objective:
        """What picks the best of several points. It is an error if its direction is unknown, so ask only to rank."""
        return objective_of(self.table, replace(self.ranking, objective=self.ranking.objective or self.y))

    def maximizes_y(self) -> bool | None:
        """None if it is not known whether more of `y` is better."""
        with suppress(CkError):
            own = self.ranking if self.ranking.objective in (None, self.y) else ObjectiveFlags()
            return replace(self, ranking=own).objective().maximize
        return None


# It draws on the axes, and returns the numbers that it drew, which are read only for `--data`.
# The title, the captions and the file are not its concern.
PlotKind = Callable[[Axes, Chart], Iterable[Mapping[str, Any]]]
