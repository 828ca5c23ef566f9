"""Which of an experiment's points came from this file.

An earlier import was of this file if the file, read with that import's flags, has all of its rows. So the file may
have been renamed, sorted or added to, while one that only shares some rows with it is a run of its own.
So is one with further rows that is given another label, such as a device: only the very same rows are relabelled.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from ckrepo import CkError, Entry
from ckrepo.names import derived_uid
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.importers.contract import ImportOptions
from ckrepo_modules.importers.rows import FLAGS, Rows, day_of, row_key

_LABELS = {"program", "variant", "device", "constants"}


class Overlap(NamedTuple):
    present: set[str]  # the file's ids whose rows are stored
    stale: list[str]  # stored points that the file no longer gives
    runs: dict[str, str]  # day -> the run that the file's new rows continue


def find_overlap(entry: Entry, rows: Rows, deleted: Container[str]) -> Overlap:
    """`rows` has been read. `deleted` holds the ids of the points that were deleted."""
    overlap, spare = Overlap(set(), [], {}), defaultdict(list)
    for point, key in _earlier_points(Table.load([entry]), rows, deleted):
        overlap.runs.setdefault(day_of(point["provenance"]), point["provenance"].get("run_id", ""))
        if point["point"] in rows.keys:
            overlap.present.add(point["point"])
        else:
            spare[key].append(point["point"])
    for point_id, key in rows.keys.items():
        if point_id not in overlap.present and spare.get(key):
            spare[key].pop()
            overlap.present.add(point_id)
    overlap.stale.extend(point_id for ids in spare.values() for point_id in ids)
    return overlap


def _stored_key(point: Point, rows: Rows) -> bytes:
    """A row with no date of its own was stored with that of its import."""
    undated: Any = {"timestamp": None}
    return row_key(point if point["timestamp"] in rows.dates or None not in rows.dates else point | undated)


def _earlier_points(table: Table, rows: Rows, deleted: Container[str]) -> Iterator[tuple[Point, bytes]]:
    runs, namesakes = _plausible_runs(table, rows)
    stored = iter(table.points(chain.from_iterable(runs)))
    readings = {repr(rows.flags): (rows, Counter(rows.keys.values()))}  # with the rows that no import has claimed
    digits = cache(lambda: _time_digits(rows.again(rows.options).points()))
    found = []
    for run in runs:
        points, flags = list(islice(stored, len(run))), table.provenances[run[0]]["details"].get(FLAGS, {})
        if repr(flags) not in readings:
            readings[repr(flags)] = _read_with(rows, flags)
        then, unclaimed = readings[repr(flags)]
        keys = [_stored_key(point, then) for point in points]
        if is_stored := all(count <= unclaimed[key] for key, count in Counter(keys).items()):
            unclaimed.subtract(keys)
        elif not (_is_from(namesakes, points[0]["provenance"]) and Counter() < _time_digits(points) <= digits()):
            continue
        found.append((points, keys, flags, is_stored))
    for points, keys, flags, is_stored in found:
        then, unclaimed = readings[repr(flags)]
        is_relabelled = any(flags.get(label) != rows.flags.get(label) for label in _LABELS)
        if is_stored and is_relabelled and unclaimed.total() > sum(point_id in deleted for point_id in then.keys):
            continue
        yield from zip(points, keys if then is rows else (_stored_key(point, rows) for point in points), strict=True)


def _plausible_runs(table: Table, rows: Rows) -> tuple[list[list[int]], set[str]]:
    """The rows of the imported runs that are worth reading whole, largest first, and the ids for `_is_from`."""
    runs = defaultdict(list)
    for row, provenance in enumerate(table.provenances):
        if provenance.get("origin") == "imported" and "details" in provenance:
            runs[provenance.get("run_id"), repr(provenance["details"].get(FLAGS))].append(row)
    ids, statuses, times = map(table.column, ("point", "status", "time_ms"))
    plausible, namesakes = [], set()
    for run in runs.values():
        good = [row for row in run if statuses[row] == "ok"]
        named = derived_uid(rows.document.name.removesuffix(".gz"), ids[(good or run)[0]])
        namesakes |= {named} if _is_from({named}, provenance := table.provenances[run[0]]) else set()
        flags = provenance["details"].get(FLAGS, {})
        changed = {flag for flag in flags.keys() | rows.flags.keys() if flags.get(flag) != rows.flags.get(flag)}
        # Under another label, another column is no correction, and nor are failures, which two devices can share.
        if changed & _LABELS and (not good or "time" in changed or ("metrics" in changed and rows.times == {None})):
            continue
        if changed - _LABELS or namesakes or all(times[row] in rows.times for row in good):
            plausible.append(run)
    return sorted(plausible, key=len, reverse=True), namesakes


def _read_with(rows: Rows, flags: dict[str, Any]) -> tuple[Rows, Counter[bytes]]:
    with suppress(CkError, msgspec.ValidationError):  # those flags were for another file
        then = rows.again(msgspec.convert(flags, ImportOptions))
        return then, Counter(then.keys[point["point"]] for point in then.points())
    return rows, Counter()


def _is_from(namesakes: set[str], provenance: Provenance) -> bool:
    """Up to 0.2.0 a run's id came from its file's name and first good point."""
    return any(provenance.get("run_id") in (one, derived_uid(one, day_of(provenance))) for one in namesakes)


def _time_digits(points: Iterable[Point]) -> Counter[str]:
    """What stays of a file's rows, where older releases read names and units otherwise."""
    times = (point["samples"].get("time_ms") or [point["metrics"].get("time_ms", -1)] for point in points)
    return Counter(f"{time:.9e}"[:11] for time in chain.from_iterable(times) if time >= 0)
