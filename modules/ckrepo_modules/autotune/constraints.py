"""Finds the configurations that meet a variant's constraints, a few tunables at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ckrepo.errors import CkError, suggest
from ckrepo_modules.autotune.grid import CHOICE, Factor, Grid, distinct_values
from ckrepo_modules.autotune.vectorised import Array, Scope, truth_of
from ckrepo_modules.common.expressions import Expression, ExpressionError, parse_expression

MOST_CELLS = 2**25  # rows times tunables that one step may hold; past this, the space is sampled
_SAMPLE_CELLS = 2**22
_CHUNK = 2**15  # rows tested at once, so that the temporary arrays stay in the cache


class ConstrainedGrid(Grid):
    """A configuration that any constraint rules out is left out. If one only makes a constraint fail, that raises."""

    def __init__(
        self,
        tunables: Mapping[str, Sequence[Any]],
        constraints: Sequence[str],
        fixed: Mapping[str, Any] | None = None,
        derived: Mapping[str, Any] | None = None,
        meaning: Callable[[str, Any], Any] = lambda name, value: value,
    ) -> None:
        tunables = distinct_values(tunables)
        definitions = {name: parse_expression(str(text)) for name, text in (derived or {}).items()}
        meanings = {name: [meaning(name, value) for value in values] for name, values in tunables.items()}
        fixed = {name: meaning(name, value) for name, value in (fixed or {}).items() if name not in definitions}
        self._scope = scope = Scope(meanings, fixed, definitions)
        self._needs = {rule: scope.tunables_in(rule) for rule in (parse_expression(str(text)) for text in constraints)}
        for rule in self._needs:
            for name in sorted(scope.unknown_in(rule)):
                known = [*tunables, *scope.fixed, *definitions]
                raise CkError(f"unknown name {name!r} in the constraint {rule.text[:80]!r}{suggest(name, known)}")
        found = [self._filter(group) for group in [[], *self._tied_groups()]]
        super().__init__(tunables, [factor for factor, _ in found])
        if self.size:
            for factor, doubtful in found:
                if doubtful.any():
                    self._raise_for(factor.columns, factor.rows[doubtful.argmax()])

    def allows(self, rows: Array) -> Array:
        allowed: Array = rows.min(axis=1, initial=0) >= 0
        choices = dict(zip(self.tunables, np.maximum(rows, 0).T, strict=True))
        for rule in self._needs:
            holds, failed = truth_of(rule, self._scope, choices)
            allowed &= holds & ~failed
        return allowed

    def _tied_groups(self) -> list[list[str]]:
        group_of = {name: {name} for name in self._scope.tunables}
        for names in self._needs.values():
            merged = set().union(*(group_of[name] for name in names))
            group_of |= dict.fromkeys(merged, merged)
        groups: dict[int, list[str]] = {}
        for name, group in group_of.items():
            groups.setdefault(id(group), []).append(name)
        return list(groups.values())

    def _filter(self, group: list[str]) -> tuple[Factor, Array]:
        """The group's valid rows, and which of them made a constraint fail."""
        waiting = [rule for rule, names in self._needs.items() if names <= set(group) and bool(names) == bool(group)]
        table, doubtful = self._test(waiting if not group else [], [], np.empty((0, 1), CHOICE), np.zeros(1, bool))
        bound: list[str] = []
        tried = possible = 1
        rng = np.random.default_rng(0)
        while len(bound) < len(group):
            bound.append(self._next_tunable(group, bound, waiting))
            ready = [rule for rule in waiting if self._needs[rule] <= set(bound)]
            waiting = [rule for rule in waiting if rule not in ready]
            length = len(self._scope.tunables[bound[-1]])
            pairs = table.shape[1] * length
            # Each extension has the same chance to be tried, so what comes out is a uniform sample.
            sampling = tried < possible or pairs * len(group) > MOST_CELLS
            count = min(pairs, _SAMPLE_CELLS // len(group)) if sampling else pairs
            chosen = _spread(count, pairs, rng) if count < pairs else None
            tried, possible = tried * max(count, 1), possible * max(pairs, 1)
            parts = []
            for start in range(0, max(count, 1), _CHUNK):
                numbers = np.arange(start, min(start + _CHUNK, count)) if chosen is None else chosen[start:][:_CHUNK]
                old, choice = np.divmod(numbers, length)
                longer = np.vstack([table.take(old, axis=1), choice.astype(CHOICE)])
                parts.append(self._test(ready, bound, longer, doubtful[old]))
            table, doubtful = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        if tried < possible and not table.shape[1]:
            raise CkError(
                f"the combinations of {', '.join(group[:12])} are too many to list, and none in a large sample of them "
                "meets the constraints; list fewer values, or derive one tunable from the others"
            )
        columns = [list(self._scope.tunables).index(name) for name in bound]
        return Factor(columns, table.T, -(-table.shape[1] * possible // tried)), doubtful

    def _next_tunable(self, group: list[str], bound: list[str], waiting: list[Expression]) -> str:
        """One of the constraint that the fewest further combinations complete, so that rows drop out early."""
        lengths = {name: len(self._scope.tunables[name]) for name in group if name not in bound}
        missing = ([name for name in lengths if name in self._needs[rule]] for rule in waiting)
        nearest = min(missing, key=lambda names: math.prod(map(lengths.__getitem__, names)), default=list(lengths))
        return min(nearest, key=lengths.__getitem__)

    def _test(self, rules: list[Expression], names: list[str], table: Array, doubtful: Array) -> tuple[Array, Array]:
        for rule in rules:
            holds, failed = truth_of(rule, self._scope, dict(zip(names, table, strict=True)))
            kept = np.flatnonzero(np.broadcast_to(holds | failed, doubtful.shape))
            table, doubtful = table.take(kept, axis=1), (doubtful | failed)[kept]
        return table, doubtful

    def _raise_for(self, columns: list[int], row: Array) -> None:
        names = list(self.tunables)
        chosen = {names[at]: self.tunables[names[at]][choice] for at, choice in zip(columns, row, strict=True)}
        for rule, needs in self._needs.items():
            if needs <= set(chosen):
                try:
                    self._scope.evaluate(rule, chosen)
                except ExpressionError as error:
                    values = "".join(f" {name}={chosen[name]}" for name in names if name in needs)
                    raise CkError(f"{error}{values and ' for'}{values}; correct the constraint") from error


def _spread(count: int, total: int, rng: np.random.Generator) -> Array:
    """One random number from each of `count` equal stretches of range(total)."""
    edges = np.arange(count + 1) * total // count
    return rng.integers(edges[:-1], edges[1:])
