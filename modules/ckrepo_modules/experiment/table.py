"""The one table that every reader starts from: a row for each point."""

import marshal
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress, count
from typing import TYPE_CHECKING, Any

from ckrepo import CkError, Entry
from ckrepo.errors import suggest
from ckrepo.gc_pause import paused_gc
from ckrepo_modules.common.expressions import ExpressionError, UnknownNameError
from ckrepo_modules.common.limits import parse_objective
from ckrepo_modules.common.metrics import Metrics, declared_metrics
from ckrepo_modules.common.point import RESERVED_COLUMNS, Point, Provenance
from ckrepo_modules.experiment.columns import (
    ENTRY,
    FILE,
    KEY,
    ORDER,
    PROVENANCE,
    SHAPE,
    STANDARD_METRICS,
    Columns,
    Loaded,
    Shape,
    concatenate,
    load_columns,
    metric_column,
    take,
)
from ckrepo_modules.experiment.copies import parts_of
from ckrepo_modules.experiment.points import points_of
from ckrepo_modules.experiment.repetitions import find_repetitions, pool_rows
from ckrepo_modules.experiment.storage.contents import report_damage
from ckrepo_modules.experiment.storage.records import Choice
from ckrepo_modules.experiment.stored_choices import read_choices

if TYPE_CHECKING:
    import pandas as pd

_FIRST = ("point", "experiment", "program", "variant", "dataset")
_LAST = ("samples", "processes", "verified", "message", "device", "device_type", "driver", "machine", "ran_on")
_SYNONYMS = (("time_ms", "time", "msec"), ("gflops", "Gflops/s", "GFLOP/s"), ("gbps", "bandwidth"))
_LAST_OF_ALL = ("cold_cache", "quick", "origin", "source_hash", "run_id", "timestamp")


class Table:
    """Rows are oldest first. A cell is a number, text, a bool, or None where the point has no such value."""

    def __init__(self, entries: list[Entry], columns: Columns, warnings: Sequence[str] = ()) -> None:
        self.entries = entries
        self.warnings = list(warnings)  # about damaged files; the user has been told
        self._columns = columns
        self._own_names: list[str] | None = None
        self._whole: Table | None = None

    @classmethod
    def load(cls, entries: list[Entry]) -> "Table":
        warnings = []
        loaded = {entry: load_columns(entry) for entry in entries}
        namesakes: dict[str, dict[Entry, Loaded]] = defaultdict(dict)
        for entry, one in loaded.items():
            report_damage(entry, one.damage)
            warnings += [f"{path}: {cause}" for path, cause in one.damage.items()]
            namesakes[entry.name][entry] = one
        return cls(entries, concatenate([part for one in namesakes.values() for part in parts_of(one)]), warnings)

    @property
    def whole(self) -> "Table":
        """The table as it was loaded, before any filter."""
        return self if self._whole is None else self._whole

    def _derived(self, columns: Columns) -> "Table":
        table = Table(self.entries, columns, self.warnings)
        table._own_names, table._whole = self._own_names, self.whole
        return table

    def with_columns(self, columns: Columns, names: list[str]) -> "Table":
        """The table with these columns added or replaced, which shows `names`."""
        table = self._derived(self._columns | columns)
        table._own_names = names
        return table

    def __len__(self) -> int:
        return len(self._columns["point"])

    @cached_property
    def _shapes(self) -> list[Shape]:
        shapes = self._columns[SHAPE]
        return list(dict.fromkeys(dict(zip(map(id, shapes), shapes, strict=True)).values()))

    @cached_property
    def parameters(self) -> list[str]:
        """The columns that describe the problem."""
        return _distinct(
            name
            for names, tunables, *_ in self._shapes
            for tuned in [set(tunables)]
            for name in names
            if name not in tuned
        )

    @cached_property
    def tunables(self) -> list[str]:
        problem = set(self.parameters)
        return _distinct(name for names, *_ in self._shapes for name in names if name not in problem)

    @cached_property
    def swept(self) -> list[str]:
        """The tunables that some run varied."""
        varied = {name for _, _, swept, _, _ in self._shapes for name in swept}
        return [name for name in self.tunables if name in varied]

    @cached_property
    def metrics(self) -> list[str]:
        names = _distinct(name for *_, names in self._shapes for name in names)
        return _distinct([*(name for name in STANDARD_METRICS if name in names), *names])

    @cached_property
    def conditions(self) -> list[str]:
        """The columns of unusual conditions that some row was timed under."""
        return ["cold_cache"] if any(self.column("cold_cache")) else []

    @property
    def problem_columns(self) -> list[str]:
        """Rows that agree in these solve the same problem on the same device, so they can be ranked."""
        return ["program", "device", "machine", "dataset", *self.parameters, *self.conditions]

    @property
    def case_columns(self) -> list[str]:
        """Rows of one device that agree in these are the same case: one configuration on one problem."""
        return ["program", "variant", "dataset", *self.parameters, *self.swept, *self.conditions]

    @property
    def distinguishing_columns(self) -> list[str]:
        """Those that tell this table's cases apart. Rows that agree in them are runs of one case in one place."""
        return self.varying(["experiment", "device", "machine", *self.case_columns])

    @cached_property
    def declared_metrics(self) -> Metrics:
        declared = declared_metrics(self.distinct_provenances)
        return {metric_column(name): metric for name, metric in declared.items()}

    @cached_property
    def choices(self) -> list[Choice]:
        """Those of the whole experiments, oldest first."""
        if self._whole is not None:
            return self._whole.choices
        return sorted((one for entry in self.entries for one in read_choices(entry)), key=lambda one: one["order"])

    @cached_property
    def names(self) -> list[str]:
        """The columns in order: the table's own, and the parameters and metrics that some row has."""
        if self._own_names is not None:
            return self._own_names
        time = ("time_ms", "time_ms_low", "time_ms_high")
        labels = (name for *_, labels, _ in self._shapes for name in labels)
        setting = [*_FIRST, *self.parameters, *self.tunables]
        return _distinct([*setting, "status", *time, *self.metrics, *labels, *_LAST, *_LAST_OF_ALL])

    @cached_property
    def provenances(self) -> list[Provenance]:
        """One for each row; rows of a run share theirs."""
        return list(map(self._provenances.__getitem__, self._columns[PROVENANCE]))

    @property
    def distinct_provenances(self) -> Iterable[Provenance]:
        return self._provenances.values()

    @cached_property
    def _provenances(self) -> dict[bytes, Provenance]:
        return {content: marshal.loads(content) for content in dict.fromkeys(self._columns[PROVENANCE])}

    @property
    def orders(self) -> list[str]:
        """For each row a time, by which later points sort after earlier ones whatever their clocks said."""
        return self._columns[ORDER]

    @property
    def reuse_keys(self) -> list[str | None]:
        return self._columns[KEY]

    @property
    def segment_names(self) -> list[str]:
        """One for each row; empty for a point that CK wrote or that is still spooled."""
        return self._columns[FILE]

    def has(self, name: str) -> bool:
        return name in RESERVED_COLUMNS or (name in self._columns and not name.startswith("`"))

    def column(self, expression: str) -> list[Any]:
        """A column by name, or an expression of columns. It is None where a missing value makes it fail."""
        if self.has(expression):
            name = recorded_name(self, expression) if expression in ("gflops", "gbps") else expression
            return self._columns.get(name) or [None] * len(self)
        parsed = parse_objective(expression)
        names = sorted(parsed.names)
        for name in names:
            if not self.has(name):
                raise self._unknown(name, expression)
        inputs = self.keys([recorded_name(self, name) if name in STANDARD_METRICS else name for name in names])
        results = {}
        for values in dict.fromkeys(inputs):
            try:
                result = parsed(dict(zip(names, values, strict=True)))
                results[values] = str(result) if isinstance(result, list | dict | range) else result
            except ExpressionError:
                if None not in values:
                    raise
                results[values] = None
        return list(map(results.__getitem__, inputs))

    def _unknown(self, name: str, expression: str) -> CkError:
        for odd in self.names:
            if not odd.isidentifier() and odd in expression and name in odd:
                return UnknownNameError(f"in an expression, write the column {odd} in backticks: `{odd}`")
        if name != expression and any(name in self.column(column) for column in (*self.case_columns, "status")):
            return UnknownNameError(f"no column {name!r}; as a value it needs quotes, which the shell must pass on")
        return UnknownNameError(f"no column {name!r}{suggest(name, self.names)}")

    def keys(self, names: Sequence[str]) -> list[tuple[Any, ...]]:
        """For each row, the tuple of these columns or expressions."""
        return list(zip(*map(self.column, names), strict=True)) if names else [()] * len(self)

    def varying(self, names: Iterable[str]) -> list[str]:
        """Those of the columns that hold more than one value."""
        return [name for name in names if (values := self.column(name)) and values.count(values[0]) < len(values)]

    def free_of(self, fixed: Sequence[str], candidates: Iterable[str]) -> list[str]:
        """The candidates that still vary once the `fixed` columns are known. In a sweep of squares, one side is not."""
        keys = self.keys(fixed)
        known = len(set(keys))
        return [name for name in candidates if len(set(zip(keys, self.column(name), strict=True))) > known]

    def take(self, rows: Iterable[int]) -> "Table":
        """The table of these rows, in this order."""
        return self._derived(take(self._columns, list(rows)))

    def filter(self, keep: Iterable[Any]) -> "Table":
        rows = list(compress(count(), keep))
        return self if len(rows) == len(self) else self.take(rows)

    def where(self, expression: str) -> "Table":
        return self.filter(self.column(expression))

    def rows_of(self, part: "Table") -> Sequence[int]:
        """Where each row of `part` is in this table. Copies of an experiment share their points' ids."""
        if part is self:
            return range(len(self))
        places = {key: row for row, key in enumerate(self.keys(["experiment", "point"]))}
        return list(map(places.__getitem__, part.keys(["experiment", "point"])))

    def of_entry(self, entry: Entry) -> "Table":
        return self.filter(owner is entry for owner in self._columns[ENTRY])

    def sorted_by(self, expressions: Sequence[str]) -> "Table":
        """A leading `-` puts the greatest first. Missing values come last either way."""
        rows = list(range(len(self)))
        for expression in reversed(expressions):
            descending = expression.startswith("-") and self.has(expression[1:])
            values = self.column(expression[descending:])
            ranks = {value: rank for rank, value in enumerate(sorted(set(values) - {None}, key=sort_key))}
            sign = -1 if descending else 1
            keys = [len(ranks) if value is None or value != value else sign * ranks[value] for value in values]
            rows.sort(key=keys.__getitem__)
        return self.take(rows) if expressions else self

    def newest(self, apart: Sequence[str] = ()) -> tuple["Table", int]:
        """The newest row of each case on each device, machine and experiment, and how many rows that leaves out.

        Rows that differ in the columns `apart` are of different cases.
        """
        keys = self.keys([*self.distinguishing_columns, *apart])
        last = {keys[row]: row for row in sorted(range(len(self)), key=self.orders.__getitem__)}
        left_out = len(self) - len(last)
        if left_out and "imported" in self._columns["origin"]:
            groups = find_repetitions(self._columns, keys, sorted(last.values()))
            return self._derived(pool_rows(self._columns, groups, self.metrics)), len(self) - sum(map(len, groups))
        return (self.take(sorted(last.values())) if left_out else self), left_out

    def rows(self, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
        """A flat dict for each row, of all columns or of these columns and expressions."""
        names = self.names if names is None else names
        with paused_gc():
            return [dict(zip(names, row, strict=False)) for row in zip(*map(self.column, names), strict=True)]

    def frame(self, names: Sequence[str] | None = None) -> "pd.DataFrame":
        import pandas as pd

        frame = pd.DataFrame({name: self.column(name) for name in (self.names if names is None else names)})
        numeric = {*self.metrics, *STANDARD_METRICS, "time_ms_low", "time_ms_high"}
        return frame.astype({name: float for name in frame if name in numeric and frame[name].isna().all()})

    def points(self, rows: Iterable[int] | None = None) -> list[Point]:
        """The whole points of all rows or of these, with raw samples, logs and provenance."""
        return points_of(self._columns, list(range(len(self)) if rows is None else rows))


def recorded_name(table: Table, metric: str) -> str:
    """What this table calls a standard metric: experiments that CK wrote have `Gflops/s` for gflops."""
    names = next((names for names in _SYNONYMS if metric in names), ())
    return next((name for name in (metric, *names) if name in table.metrics), metric)


def sort_key(value: Any) -> tuple[int, Any]:
    """Numbers, then text, then what is missing."""
    if value is None or value != value:
        return 2, 0
    return (0, value) if isinstance(value, int | float) else (1, str(value))


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def group_rows(table: Table, names: Sequence[str]) -> dict[tuple[Any, ...], list[int]]:
    groups = defaultdict(list)
    for row, key in enumerate(table.keys(names)):
        groups[key].append(row)
    return groups
