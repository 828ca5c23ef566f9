"""Experiments as pandas DataFrames."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ckrepo import CkError, Target
from ckrepo.actions import read_signature
from ckrepo.errors import suggest
from ckrepo.registry import refresh_registry
from ckrepo.values import convert
from ckrepo_modules.experiment.samples import by_sample
from ckrepo_modules.experiment.selection import Selection, newest_runs, select_table

if TYPE_CHECKING:
    import pandas as pd


def dataframe(
    experiment: str = "",
    *,
    samples: bool = False,
    newest: bool = False,
    columns: Sequence[str] | None = None,
    **selection: Any,
) -> "pd.DataFrame":
    """A row for each point or, with `samples`, for each repetition. Raises CkError.

    `experiment` can hold wildcards, and `selection` takes the filters of `table`: tags, where, device, variant, status.
    """
    refresh_registry()
    flags = read_signature(Selection).flags
    for key in selection.keys() - flags.keys():
        raise CkError(f"dataframe() has no argument {key!r}{suggest(key, [*flags, 'samples', 'newest', 'columns'])}")
    chosen = {key: convert(value, flags[key].kind, key) for key, value in selection.items() if value is not None}
    table = select_table(Target.parse(experiment, "experiment"), Selection(**chosen))
    table = newest_runs(table) if newest else table
    return (by_sample(table) if samples else table).frame(columns)
