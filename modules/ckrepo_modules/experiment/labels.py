"""Short names for cases and rows."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from ckrepo.terminal import first_few, format_value
from ckrepo_modules.experiment.table import Table, group_rows

HASH_DIGITS = 12  # that a reader is shown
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


def some(values: Iterable[Any], most: int = 5) -> str:
    """The first few distinct values."""
    names = ["unknown" if value in (None, "") else format_value(value) for value in dict.fromkeys(values)]
    return ", ".join(first_few(names, most))


def labelled_groups(table: Table, names: Sequence[str]) -> list[tuple[str, list[int]]]:
    """The rows that agree in these columns, each group with its label."""
    return [(label_of(dict(zip(names, key, strict=True))), rows) for key, rows in group_rows(table, names).items()]
