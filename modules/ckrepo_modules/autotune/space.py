"""The space that a search explores: the valid configurations of one or more variants."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ckrepo_modules.autotune.grid import Grid

_FIRST_DRAW = 1024


class Configuration(NamedTuple):
    variant: str
    choices: tuple[int, ...]  # for each of the variant's tunables, the position of its value


class Space:
    """`size` counts the valid configurations. It is an estimate unless `exact`."""

    def __init__(self, grids: Mapping[str, Grid]) -> None:
        self.grids = {variant: grid for variant, grid in grids.items() if grid.size}
        self.size = sum(grid.size for grid in self.grids.values())
        self.exact = all(grid.listed == grid.size for grid in self.grids.values())

    def params(self, configuration: Configuration) -> dict[str, Any]:
        """Tunable -> value."""
        return self.grids[configuration.variant].params(configuration.choices)

    def find(self, variant: str, params: Mapping[str, Any]) -> Configuration | None:
        """The configuration with these values, if it is valid. Other parameters are ignored."""
        if variant not in self.grids:
            return None
        grid = self.grids[variant]
        rows = grid.locate({name: [value] for name, value in params.items()}, 1)
        return Configuration(variant, tuple(rows[0].tolist())) if grid.allows(rows)[0] else None

    def __contains__(self, configuration: object) -> bool:
        if not isinstance(configuration, Configuration) or not (grid := self.grids.get(configuration.variant)):
            return False
        choices, lists = configuration.choices, grid.tunables.values()
        listed = len(choices) == len(lists) and all(0 <= at < len(one) for at, one in zip(choices, lists, strict=True))
        return listed and bool(grid.allows(grid.as_rows([choices]))[0])

    def neighbours(self, configuration: Configuration) -> list[Configuration]:
        """The valid configurations that differ in one tunable."""
        rows = self.grids[configuration.variant].neighbours([configuration.choices])
        return [Configuration(configuration.variant, tuple(row)) for row in rows.tolist()]

    def __iter__(self) -> Iterator[Configuration]:
        for variant, grid in self.grids.items():
            for row in grid:
                yield Configuration(variant, tuple(row))

    def shuffled(self, rng: np.random.Generator) -> Iterator[Configuration]:
        """Each configuration once, in uniformly random order, made as they are needed."""
        streams = {variant: _shuffled_rows(grid, rng) for variant, grid in self.grids.items()}
        left = {variant: grid.size for variant, grid in self.grids.items()}
        while total := sum(left.values()):
            variant = list(left)[rng.choice(len(left), p=[count / total for count in left.values()])]
            if (row := next(streams[variant], None)) is None:
                left[variant] = 0
            else:
                left[variant] -= 1
                yield Configuration(variant, row)


def _shuffled_rows(grid: Grid, rng: np.random.Generator) -> Iterator[tuple[int, ...]]:
    seen: set[tuple[int, ...]] = set()
    while len(seen) < grid.listed:
        for row in map(tuple, grid.sample(max(_FIRST_DRAW, 2 * len(seen)), rng).tolist()):
            if row not in seen:
                seen.add(row)
                yield row
