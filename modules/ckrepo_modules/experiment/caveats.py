"""Differences between points that a picture or a pivot sets side by side, and that none of its labels tells."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ckrepo.terminal import first_few, format_value
from ckrepo_modules.experiment.labels import some
from ckrepo_modules.experiment.table import Table, group_rows

_MOST_NOTES = 5


def unswept_notes(table: Table, shown: Collection[str]) -> list[str]:
    """`run` takes the tuned configuration where it has one, so a variant's can change from size to size."""
    hidden = table.varying(name for name in (*table.tunables, "driver") if name not in (*table.swept, *shown))
    if not hidden:
        return []
    notes, good = [], table.where("status == 'ok'")
    for (variant, *_), rows in group_rows(good, ["variant", "program", "device"]).items():
        own = good.take(rows)
        if names := own.varying(hidden):
            where = own.varying(["dataset", *own.parameters]) or own.varying(["experiment"])
            places: dict[str, list[str]] = defaultdict(list)
            for setting, place in zip(_labels(own, names), _labels(own, where), strict=True):
                places[setting].append(place)
            told = " but ".join(f"{setting} at {some(at)}" for setting, at in places.items())
            brief = not where or len(told) > 120
            notes.append(f"{variant} ran with {f'more than one {some(names)}' if brief else told}")
    return first_few(notes, _MOST_NOTES)


def tied_notes(table: Table, head: str, names: Iterable[str]) -> list[str]:
    """Those of the columns that change only along with `head`, so that their effect passes for its own."""
    tied = [name for name in table.varying(names) if name != head and not table.free_of([head], [name])]
    if not tied:
        return []
    heads: dict[str, list[Any]] = defaultdict(list)
    for setting, value in zip(_labels(table, tied), table.column(head), strict=True):
        heads[setting].append(value)
    return first_few(
        [f"{some(values)} ran with {setting}" for setting, values in heads.items() if setting], _MOST_NOTES
    )


def _labels(table: Table, names: Sequence[str]) -> list[str]:
    keys = table.keys(names)
    labels = {
        key: " ".join(f"{n}={format_value(v)}" for n, v in zip(names, key, strict=True) if v not in (None, ""))
        for key in set(keys)
    }
    return list(map(labels.__getitem__, keys))
