"""Finds, in recorded points, what other devices and problem sizes say about a space."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ckrepo import Target
from ckrepo_modules.autotune.flags import NONE
from ckrepo_modules.autotune.grid import CHOICE, Grid, distinct_rows
from ckrepo_modules.autotune.strategy import Experience, Space
from ckrepo_modules.autotune.vectorised import Array
from ckrepo_modules.common.expressions import UnknownNameError
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.experiment.columns import parameter_column
from ckrepo_modules.experiment.labels import label_of
from ckrepo_modules.experiment.nearest import distance
from ckrepo_modules.experiment.ranking import row_costs
from ckrepo_modules.experiment.selection import select_entries
from ckrepo_modules.experiment.table import Table, group_rows

MOST_SOURCES = 4
_FEWEST_CONFIGURATIONS = 3  # fewer are a run or two, not a search


def named_tables(names: Sequence[str]) -> list[Table]:
    """The experiments that --warm-start names."""
    targets = [Target.parse(name, "experiment") for name in names if name.lower() != NONE]
    return [Table.load([entry]) for target in targets for entry in select_entries(target)]


def rows_in(table: Table, grid: Grid) -> Array:
    """The grid's row for each point, with -1 for a value that it does not list."""
    columns = {name: column for name in grid.tunables if table.has(column := parameter_column(name))}
    return grid.locate({name: table.column(column) for name, column in columns.items()}, len(table))


def gather_experience(
    tables: Sequence[Table], space: Space, objective: Objective, here: Mapping[str, Any]
) -> list[Experience]:
    """One source for each device and problem, the nearest first. `here` holds the same columns for this search."""
    tunables = {name for grid in space.grids.values() for name in grid.tunables}
    found = []
    for table in tables:
        names = ["device", "dataset", *(name for name in table.parameters if name not in tunables)]
        for key, rows in group_rows(table, names).items():
            if len(rows) >= _FEWEST_CONFIGURATIONS:
                there, name = dict(zip(names, key, strict=True)), table.entries[0].name
                label = f"{name} ({words})" if (words := label_of(there)) else name
                found.append((distance(here, there), -len(rows), label, table, rows))
    sources: list[Experience] = []
    for *_, label, table, rows in sorted(found, key=lambda item: item[:3]):
        if len(sources) < MOST_SOURCES and (source := _experience(label, table.take(rows), space, objective)):
            sources.append(source)
    return sources


def _experience(label: str, table: Table, space: Space, objective: Objective) -> Experience | None:
    table, _ = table.newest()
    try:
        costs, variants = np.array(row_costs(table, objective)), np.array(table.column("variant"), object)
    except UnknownNameError:  # it was recorded without that metric
        return None
    unnamed = np.array([not program for program in table.column("program")]) & ~np.isin(variants, list(space.grids))
    source = Experience(label, {}, {})
    for variant, grid in space.grids.items():
        rows = rows_in(table, grid)
        # An imported point names no variant of ours, so it counts for any that has its tunables.
        kept = grid.allows(rows) & ((variants == variant) | (unnamed & (grid.size > 1)))
        if kept.any():
            order = np.lexsort([costs[kept], *rows[kept].T])  # the same, in whatever order they were recorded
            source.rows[variant], source.costs[variant] = rows[kept][order].astype(CHOICE), costs[kept][order]
    enough = sum(len(distinct_rows(rows)) for rows in source.rows.values()) >= _FEWEST_CONFIGURATIONS
    return source if enough and any(np.isfinite(costs).any() for costs in source.costs.values()) else None
