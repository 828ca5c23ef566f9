"""An experiment as an entry. A search loads this, so what reads points is imported only when it is needed."""

import os
from typing import Any

from ckrepo import CkError, Entry
from ckrepo.documents import write_json
from ckrepo.entries import EntryKind, backup_info
from ckrepo.files import Stamp, is_settled, stamp_of
from ckrepo.names import derived_uid
from ckrepo_modules.experiment.storage.cache import cache_path, load_cached, store_cached
from ckrepo_modules.experiment.storage.layout import META_RECORDS
from ckrepo_modules.experiment.storage.metadata import TITLE, difference, list_changes, with_changes, write_change

_WORTH_CACHING = 200  # entries
_EMPTY_BYTES = len("{}\n")


class ExperimentKind(EntryKind):
    """The bytes under `.cm/` depend on the alias alone, so two machines that make one experiment agree on them."""

    def __init__(self) -> None:
        self._prefetched: dict[str, dict[str, Any]] = {}

    def choose_uid(self, name: str, wanted: str | None) -> str:
        return derived_uid("experiment", name)

    def write_info(self, entry: Entry, title: str | None) -> None:
        write_json(entry.path / ".cm" / "info.json", entry.read_cm("info.json") | backup_info(entry, None))
        if title:
            self.write_meta(entry, self.read_meta(entry) | {TITLE: title})

    def source_ids(self, entry: Entry) -> set[str]:
        """Those of the kept sources that its points were measured with, for `zip --with-sources`."""
        from ckrepo_modules.experiment.points import read_points

        return {id_ for point in read_points(entry) if (id_ := point["provenance"].get("sources"))}

    def prefetch_meta(self, entries: list[Entry]) -> None:
        """Take from the cache the metadata of those that have not changed, which is twice as quick as reading it."""
        if len(entries) < _WORTH_CACHING:
            return
        path = cache_path("search", "metadata")
        known, seen, changed = load_cached(path) or {}, {}, False
        for entry in entries:
            try:
                stamps = _stamp(f"{entry.directory}/{META_RECORDS}"), _stamp(f"{entry.directory}/.cm/meta.json")
                if (existing := known.get(entry.directory)) and existing[0] == stamps:
                    seen[entry.directory] = existing
                elif all(map(is_settled, stamps)):
                    base = entry.read_cm("meta.json") if stamps[1][0] != _EMPTY_BYTES else {}
                    seen[entry.directory], changed = (stamps, with_changes(base, entry)), True
            except (CkError, OSError):
                continue  # `read_meta` tells
        if changed:
            store_cached(path, seen)
        self._prefetched = {directory: existing[1] for directory, existing in seen.items()}

    def read_meta(self, entry: Entry) -> dict[str, Any]:
        if (meta := self._prefetched.pop(entry.directory, None)) is not None:
            return meta
        return with_changes(entry.read_cm("meta.json"), entry)  # the file is empty, unless CK or a person wrote it

    def write_meta(self, entry: Entry, meta: dict[str, Any]) -> None:
        base, changes = entry.read_cm("meta.json"), list_changes(entry)
        if base and not changes:  # CK's own entry, where CK must go on finding the metadata
            super().write_meta(entry, meta)
            return
        if not (entry.path / ".cm" / "meta.json").exists():
            super().write_meta(entry, {})
        if change := difference(self.read_meta(entry), meta):
            write_change(entry, change, changes)

    def settle(self, entry: Entry) -> None:
        from ckrepo_modules.experiment.storage.spool import settle

        settle(entry)

    def hand_over(self, entry: Entry, successor: Entry | None) -> None:
        from ckrepo_modules.experiment.storage.spool import hand_over

        hand_over(entry, successor)

    def unite(self, entry: Entry, existing: Entry) -> None:
        from ckrepo_modules.experiment.union import unite

        unite(entry, existing)


def _stamp(path: str) -> Stamp:
    try:
        return stamp_of(os.stat(path))  # noqa: PTH116
    except FileNotFoundError:
        return 0, 0, 0
