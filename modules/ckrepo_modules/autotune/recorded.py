"""A space made of recorded points, on which a search can be replayed."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ckrepo import CkError
from ckrepo_modules.autotune.constraints import ConstrainedGrid
from ckrepo_modules.autotune.experience import gather_experience, rows_in
from ckrepo_modules.autotune.explorer import Explorer
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.autotune.grid import find_keys, grid_of
from ckrepo_modules.autotune.strategy import Experience, Space
from ckrepo_modules.autotune.t1 import read_t1
from ckrepo_modules.autotune.vectorised import row_keys
from ckrepo_modules.common.front import front_objectives
from ckrepo_modules.experiment.host_baselines import without_baselines
from ckrepo_modules.experiment.objectives import objective_of
from ckrepo_modules.experiment.ranking import row_costs
from ckrepo_modules.experiment.table import Table, group_rows


class RecordedSpace:
    """`table` holds the points of one problem on one device. The strategy sees a cost only when it asks for it."""

    def __init__(self, table: Table, flags: SearchFlags) -> None:
        table = without_baselines(table)
        if flags.space:
            table = _within(table, ConstrainedGrid(*read_t1(flags.space)), str(flags.space))
        tunables = sorted(table.tunables or table.parameters)
        setting = [name for name in table.problem_columns if name not in tunables]
        if varying := table.varying(setting):
            name, value = varying[0], table.column(varying[0])[0]
            raise CkError(
                f"the points differ in {', '.join(varying)}, but a search is for one problem on one device; "
                f'choose one, as in --where="{name} == {value!r}"'
            )
        self.front_objectives = front_objectives(flags.pareto or (), flags, partial(objective_of, table))
        self.objective = objective_of(table, flags.led_by(self.front_objectives))
        self.front_costs = np.array([row_costs(table, one) for one in self.front_objectives]).T
        self.table, self.costs = table, np.array(row_costs(table, self.objective))
        self.setting = {name: table.column(name)[0] for name in setting}
        grids, self._lookup = {}, {}
        for (variant,), members in sorted(group_rows(table, ["variant"]).items()):
            members.reverse()  # of two points of one configuration, the newer counts
            part = table.take(members)
            columns = {name: values for name in tunables if (values := part.column(name)).count(None) < len(part)}
            grids[variant] = grid_of(columns, len(part))
            keys, first = np.unique(row_keys(rows_in(part, grids[variant])), return_index=True)
            self._lookup[variant] = keys, np.array(members)[first]
        self.space = Space(grids)
        self.optimum = float(min(self.costs[rows].min() for _, rows in self._lookup.values()))

    def experience(self, tables: Sequence[Table]) -> list[Experience]:
        here = {name: value for name, value in self.setting.items() if name not in ("program", "machine", "cold_cache")}
        return gather_experience(tables, self.space, self.objective, here)

    def search(self, flags: SearchFlags, experience: Sequence[Experience] = ()) -> Iterator[int]:
        """The table's rows, in the order that the strategy evaluates them."""
        deadline = time.monotonic() + (flags.budget or math.inf)
        explorer = Explorer(self.space, flags, experience)
        while configuration := explorer.next():
            keys, rows = self._lookup[configuration.variant]
            wanted = self.space.grids[configuration.variant].as_rows([configuration.choices])
            row = int(rows[find_keys(keys, row_keys(wanted))[0]])
            explorer.tell(configuration, *(self.front_costs[row] if flags.pareto else self.costs[[row]]).tolist())
            yield row
            if time.monotonic() > deadline:
                return


def _within(table: Table, grid: ConstrainedGrid, file: str) -> Table:
    if absent := [name for name, values in grid.tunables.items() if len(values) > 1 and not table.has(name)]:
        raise CkError(f"{file} tunes {', '.join(absent)}, which the recorded points do not have")
    if not len(table := table.filter(grid.allows(rows_in(table, grid)))):
        raise CkError(f"no recorded point is in the space of {file}")
    return table
