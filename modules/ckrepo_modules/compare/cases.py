"""What every reader of cases does: name them, group them, and take the best."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from ckrepo import CkError, Target
from ckrepo_modules.common.metrics import Objective, ObjectiveFlags
from ckrepo_modules.experiment.host_baselines import narrow_with_hosts
from ckrepo_modules.experiment.ranking import objective_of, rank
from ckrepo_modules.experiment.selection import Selection, select_entries
from ckrepo_modules.experiment.table import Table

IDENTITY = ("variant", "program", "device", "machine", "experiment")  # what is being timed, as opposed to on what


def label_of(key: Mapping[str, Any]) -> str:
    """Such as `tiled n=1024 BM=64`."""
    return " ".join(filter(None, map(_word, key, key.values())))


def row_labels(table: Table, names: Sequence[str]) -> list[str]:
    """`label_of` each row, by these columns."""
    columns = [
        map(lru_cache(None, typed=True)(partial(_word, name)), table.column(name)) for name in dict.fromkeys(names)
    ]
    return [" ".join(filter(None, words)) for words in zip(*columns, strict=True)]


def _word(name: str, value: Any) -> str:
    if value is None or value == "":
        return ""
    return str(value) if name in IDENTITY or name == "dataset" else f"{name}={value}"


def group_rows(table: Table, names: Sequence[str]) -> dict[tuple[Any, ...], list[int]]:
    groups = defaultdict(list)
    for row, key in enumerate(table.keys(names)):
        groups[key].append(row)
    return groups


def best_first(table: Table, objective: Objective) -> list[int]:
    """All rows by the one ranking. Of those without a result, a failure comes before one that was skipped."""
    # A choice is for the device that did the work, wherever a host's rows have been placed.
    devices = [provenance.get("device", {}).get("name") for provenance in table.provenances]
    rows = sorted(range(len(table)), key=[status == "skipped" for status in table.column("status")].__getitem__)
    return sorted(rows, key=rank(table.with_columns({"device": devices}, table.names), objective))


def first_rows(keys: Sequence[Any], rows: Iterable[int]) -> dict[Any, int]:
    """For each key, the first of `rows` that has it."""
    return {keys[row]: row for row in reversed(list(rows))}


def choose_objective(table: Table, flags: ObjectiveFlags, metric: str | None) -> Objective:
    """`--metric` is another name for `--objective`."""
    if metric and flags.objective not in (None, metric):
        raise CkError("give --objective or --metric, not both")
    objective = objective_of(table, replace(flags, objective=flags.objective or metric))
    if "ok" in table.column("status") and set(table.column(objective.expression)) == {None}:
        raise CkError(f"no point has {objective.expression}; the metrics are {', '.join(table.metrics) or 'none'}")
    return objective


def select_points(target: Target, selection: Selection) -> Table:
    """What a picture or a crossover sets side by side: with a device go the variants that ran on its host."""
    return require_points(narrow_with_hosts(Table.load(select_entries(target, selection.tags)), selection))


def require_points(table: Table) -> Table:
    if not len(table):
        names = ", ".join(map(str, table.entries))
        raise CkError(f"no points of {names} are chosen; `ck-lite table` shows what it has")
    return table
