"""Turns configurations into the numbers that a model reads."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ckrepo_modules.autotune.grid import Grid
from ckrepo_modules.autotune.vectorised import Array

_MOST_CATEGORIES = 32

# The log of how much each kind of feature is expected to matter, before any result says otherwise.
_MAGNITUDE, _ALIGNMENT, _IDENTITY = 0.0, -1.0, -2.0


class Inputs(NamedTuple):
    """One row for each configuration."""

    near: Array  # configurations that are close in these perform alike
    logs: Array  # log sizes. Tiles, thread counts and footprints are products and ratios, so linear in them
    hints: Array  # scores recorded elsewhere

    def take(self, rows: Any) -> "Inputs":
        return Inputs(self.near[rows], self.logs[rows], self.hints[rows])


class Features:
    """The columns of `near` come in `groups`. Each group has one weight, with `expected` as the log of its prior."""

    def __init__(self, grid: Grid, hint_count: int = 0) -> None:
        self._near: list[tuple[int, Array]] = []
        self._logs: list[tuple[int, Array]] = []
        expected = []
        for column, values in enumerate(grid.tunables.values()):
            if len(values) > 1:
                sizes = _log_sizes(values)
                for weight, table in _views(values, sizes):
                    self._near.append((column, table.reshape(len(values), -1).astype(np.float32)))
                    expected.append(weight)
                if sizes is not None:
                    self._logs.append((column, sizes))
        self.expected = np.array(expected + [_MAGNITUDE] * hint_count)
        widths = [table.shape[1] for _, table in self._near] + [1] * hint_count
        self.groups = np.repeat(np.arange(len(widths)), widths)
        typical = self._raw_logs(grid.sample(1024, np.random.default_rng(0)))
        self._centre, self._spread = typical.mean(axis=0), math.sqrt(typical.var(axis=0).sum()) or 1.0

    def encode(self, rows: Array, hints: Array | None = None) -> Inputs:
        hints = np.empty((len(rows), 0), np.float32) if hints is None else hints.astype(np.float32)
        near = np.hstack([*(table[rows[:, column]] for column, table in self._near), hints / 4])
        logs = (self._raw_logs(rows) - self._centre) / self._spread
        return Inputs(near, logs.astype(np.float32), hints / math.sqrt(max(hints.shape[1], 1)))

    def _raw_logs(self, rows: Array) -> Array:
        return np.array([sizes[rows[:, column]] for column, sizes in self._logs]).reshape(-1, len(rows)).T


def _log_sizes(values: Sequence[Any]) -> Array | None:
    """None for values that have no order. Two of anything are a switch."""
    if not all(isinstance(value, int | float) and abs(value) < 1e300 for value in values):
        return np.arange(2.0) if len(values) == 2 else None
    numbers = np.array(values, float)
    if numbers.min() <= 0:
        numbers -= numbers.min()
        numbers += numbers[numbers > 0].min(initial=1)
    sizes: Array = np.log2(numbers)
    return sizes


def _views(values: Sequence[Any], sizes: Array | None) -> Iterator[tuple[float, Array]]:
    """The ways in which two values of a tunable can be alike."""
    if sizes is not None:
        yield _MAGNITUDE, _unit(sizes)
    if len(values) == 2:
        return
    if all(isinstance(value, int) and value > 0 for value in values):
        alignments = [value & -value for value in values]
        powers_of_two = np.equal(alignments, values)
        if powers_of_two.any() and not powers_of_two.all():
            yield _ALIGNMENT, powers_of_two
        if len(values) > 4 and not powers_of_two.all():
            yield _ALIGNMENT, _unit(np.array([alignment.bit_length() for alignment in alignments]))
    # Any one value may be special. In a long list, random codes stand in for a column for each.
    count = len(values)
    codes = np.eye(count) if count <= _MOST_CATEGORIES else np.random.default_rng(0).normal(size=(count, 16)) / 4
    yield _MAGNITUDE if sizes is None else _IDENTITY, codes / math.sqrt(2)


def _unit(numbers: Array) -> Array:
    scaled: Array = (numbers - numbers.min()) / (np.ptp(numbers) or 1)
    return scaled
