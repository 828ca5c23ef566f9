"""The samples under each point's flat keys, cached, so that `get` need not read and flatten it again."""

import marshal
from collections.abc import Iterator
from typing import Any

from ckrepo import Entry
from ckrepo_modules.ck.documents import flat_identity, series_of
from ckrepo_modules.ck.flat import Series
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.storage.cache import entry_cache_path, load_cached, store_cached
from ckrepo_modules.experiment.storage.layout import list_segments
from ckrepo_modules.experiment.table import Table


def flat_forms(entry: Entry, table: Table) -> Iterator[tuple[Series, dict[str, Any]]]:
    """For each row, its series and the content of its `features_flat.json`."""
    # A segment's name stands for its content, unless it is damaged.
    sound = not table.warnings
    path = entry_cache_path("series", entry)
    known: dict[tuple[str, str], bytes] = (sound and load_cached(path)) or {}
    keys = list(zip(table.segment_names, table.column("point"), strict=True))
    missing = [row for row, key in enumerate(keys) if key not in known]
    known |= {keys[row]: _frozen(point) for row, point in zip(missing, table.points(missing), strict=True)}
    if sound and any(keys[row][0] for row in missing):
        sealed = {file.name for file in list_segments(entry.directory)}
        store_cached(path, {key: form for key, form in known.items() if key[0] in sealed})
    return (marshal.loads(known[key]) for key in keys)


def _frozen(point: Point) -> bytes:
    """As bytes, all the points take a fraction of the memory, and only one at a time is objects."""
    series = series_of(point)
    return marshal.dumps((series, flat_identity(point, series)))
