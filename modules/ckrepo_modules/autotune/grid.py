"""One variant's configurations. A row gives, for each tunable, the position of its value in that tunable's list."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ckrepo.errors import CkError
from ckrepo_modules.autotune.vectorised import Array, row_keys

MAX_VALUES = 2**16 - 1
MAX_TUNABLES = 1000
CHOICE = np.uint16
_MOST_NUMBERED = 2**62


class Factor(NamedTuple):
    """The valid choices for some tunables that no constraint ties to the others."""

    columns: list[int]
    rows: Array
    size: int  # more than len(rows) where they are a sample; it is then an estimate


class Grid:
    """Any row of each factor, put together, is valid. So a vast space is counted and sampled without being listed."""

    def __init__(self, tunables: Mapping[str, Sequence[Any]], factors: list[Factor]) -> None:
        self.tunables = tunables
        self.factors = factors
        self.size = math.prod(factor.size for factor in factors)
        self.listed = math.prod(len(factor.rows) for factor in factors)
        self._positions = {
            name: {_identity(value): position for position, value in enumerate(values)}
            for name, values in tunables.items()
        }

    def params(self, row: Sequence[int]) -> dict[str, Any]:
        return {name: values[choice] for (name, values), choice in zip(self.tunables.items(), row, strict=True)}

    def locate(self, columns: Mapping[str, Sequence[Any]], count: int) -> Array:
        """The rows of `count` configurations given as values, with -1 for a value that is absent or not listed."""
        rows = np.full((count, len(self.tunables)), -1)
        for column, (name, positions) in enumerate(self._positions.items()):
            if name in columns:
                rows[:, column] = [positions.get(_identity(value), -1) for value in columns[name]]
            elif len(positions) == 1:
                rows[:, column] = 0
        return rows

    def allows(self, rows: Array) -> Array:
        allowed: Array = rows.min(axis=1, initial=0) >= 0
        for factor, keys in zip(self.factors, self._keys, strict=True):
            left = np.flatnonzero(allowed)
            allowed[left] = find_keys(keys, row_keys(rows[left][:, factor.columns])) >= 0
        return allowed

    @cached_property
    def _keys(self) -> list[Array]:
        return [np.sort(row_keys(factor.rows)) for factor in self.factors]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Up to `count` rows in random order. They are all the listed ones if there are no more than that."""
        lengths = [len(factor.rows) for factor in self.factors]
        if self.listed > _MOST_NUMBERED:
            return self._assemble([rng.integers(length, size=count) for length in lengths], count)
        numbers = rng.choice(self.listed, min(count, self.listed), replace=False)
        picks = []
        for length in lengths:
            numbers, pick = np.divmod(numbers, length)
            picks.append(pick)
        return self._assemble(picks, len(numbers))

    def _assemble(self, picks: Sequence[Any], count: int) -> Array:
        rows = np.empty((count, len(self.tunables)), CHOICE)
        for factor, pick in zip(self.factors, picks, strict=True):
            rows[:, factor.columns] = factor.rows[pick]
        return rows

    def __iter__(self) -> Iterator[list[int]]:
        for picks in itertools.product(*(range(len(factor.rows)) for factor in self.factors)):
            yield self._assemble(picks, 1)[0].tolist()

    def neighbours(self, centres: Sequence[Sequence[int]]) -> Array:
        """The valid rows that differ from one of these in one tunable."""
        lengths = [len(values) for values in self.tunables.values()]
        changes = [
            (line, column, choice)
            for line, centre in enumerate(centres)
            for column, length in enumerate(lengths)
            for choice in _around(centre[column], length)
        ]
        lines, columns, choices = np.array(changes, int).reshape(-1, 3).T
        rows: Array = self.as_rows(centres)[lines]
        rows[np.arange(len(rows)), columns] = choices
        return rows.compress(self.allows(rows), axis=0)

    def as_rows(self, rows: Sequence[Sequence[int]]) -> Array:
        return np.array(rows, CHOICE).reshape(len(rows), len(self.tunables))


def _around(choice: int, length: int) -> list[int]:
    """The other choices: all of a short list, and of a long one the near ones and ever fewer of the far."""
    steps = [*range(1, 33), *(2**power for power in range(6, 16))]
    return [other for step in steps for other in (choice - step, choice + step) if 0 <= other < length]


def _identity(value: Any) -> Any:
    return repr(value) if isinstance(value, list | dict) else value


def find_keys(ordered: Array, keys: Array) -> Array:
    """Where each key is among the `ordered` ones, or -1."""
    if not len(ordered):
        return np.full(len(keys), -1)
    places = np.minimum(np.searchsorted(ordered, keys), len(ordered) - 1)
    return np.where(ordered[places] == keys, places, -1)


def distinct_rows(rows: Array) -> Array:
    """The rows in sorted order, each once."""
    return rows.take(np.unique(row_keys(rows), return_index=True)[1], axis=0)


def distinct_values(tunables: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """Each tunable's values without repeats, checked against the limits."""
    if len(tunables) > MAX_TUNABLES:
        raise CkError(f"{len(tunables):,} tunables are more than the limit of {MAX_TUNABLES:,}")
    distinct = {name: list({_identity(value): value for value in values}.values()) for name, values in tunables.items()}
    for name, values in distinct.items():
        if not 0 < len(values) <= MAX_VALUES:
            raise CkError(f"the tunable {name} has {len(values):,} values; give it from 1 to {MAX_VALUES:,}")
    return distinct


def grid_of(columns: Mapping[str, Sequence[Any]], count: int) -> Grid:
    """The grid of just these configurations. It is the same in whatever order they come."""
    tunables = {name: sorted(values, key=_sort_key) for name, values in distinct_values(columns).items()}
    rows = distinct_rows(Grid(tunables, []).locate(columns, count).astype(CHOICE))
    return Grid(tunables, [Factor(list(range(len(tunables))), rows, len(rows))])


def _sort_key(value: Any) -> tuple[bool, Any]:
    return (False, value) if isinstance(value, int | float) else (True, repr(value))
