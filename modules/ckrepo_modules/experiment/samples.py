"""The table with a row for each repetition, in place of one for each point."""

from itertools import chain
from typing import Any

from ckrepo.gc_pause import paused_gc
from ckrepo_modules.experiment.columns import metric_column
from ckrepo_modules.experiment.table import Table

_OF_WHOLE_POINTS = ("time_ms_low", "time_ms_high", "samples", "processes")


def by_sample(table: Table) -> Table:
    """Metrics hold raw values, and None where a repetition has none. A point without samples has no row."""
    points, counts = table.points(), table.column("samples")

    def spread(lists: list[Any]) -> list[Any]:
        padded = (
            [*values[:count], *[None] * (count - len(values))] for values, count in zip(lists, counts, strict=True)
        )
        return list(chain.from_iterable(padded))

    with paused_gc():
        sampled = dict.fromkeys(name for point in points for name in point["samples"])
        raw = {metric_column(name): spread([point["samples"].get(name, ()) for point in points]) for name in sampled}
        numbering = {
            "sample": spread([range(count) for count in counts]),
            "process": spread(
                [point.get("processes") or [0] * count for point, count in zip(points, counts, strict=True)]
            ),
        }
        numbering = {f"{name}_index" if table.has(name) else name: values for name, values in numbering.items()}
        repeated = table.take(row for row, count in enumerate(counts) for _ in range(count))
    summaries = {*table.metrics, *_OF_WHOLE_POINTS, "time_ms"}
    kept = [name for name in table.names if name not in summaries]
    split = kept.index("status") + 1
    return repeated.with_columns(numbering | raw, [*kept[:split], *numbering, *raw, *kept[split:]])
