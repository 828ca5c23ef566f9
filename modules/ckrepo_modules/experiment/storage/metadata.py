"""An experiment's tags and metadata, kept as records of changes so that two copies can merge."""

import os
from typing import Any

from ckrepo import CkError, Entry
from ckrepo.actions import resolve
from ckrepo.documents import merge_deeply, read_json, stored_json, write_json
from ckrepo.entries import EntryKind, backup_info, tags_of
from ckrepo.files import Stamp, is_settled, stamp_of, write_atomically
from ckrepo.limits import MAX_NESTING
from ckrepo.locks import locked
from ckrepo.names import derived_uid
from ckrepo_modules.experiment.storage.cache import cache_path, load_cached, store_cached
from ckrepo_modules.experiment.storage.contents import living_points, read_segments
from ckrepo_modules.experiment.storage.layout import FORMAT, META_RECORDS, check_format, directory_to_write

_SPOOL = "ckrepo_modules.experiment.storage.spool"  # a search must not pay for loading it
_TITLE = "data_name"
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
            self.write_meta(entry, self.read_meta(entry) | {_TITLE: title})

    def source_ids(self, entry: Entry) -> set[str]:
        """Those of the kept sources that its points were measured with, for `zip --with-sources`."""
        return {id_ for point in living_points(read_segments(entry)) if (id_ := point["provenance"].get("sources"))}

    def prefetch_meta(self, entries: list[Entry]) -> None:
        """Take from the cache the metadata of those that have not changed, which is twice as quick as reading it."""
        if len(entries) < _WORTH_CACHING:
            return
        path = cache_path("search", "metadata")
        known, seen, changed = load_cached(path) or {}, {}, False
        for entry in entries:
            try:
                stamps = _stamp(f"{entry.directory}/{META_RECORDS}"), _stamp(f"{entry.directory}/.cm/meta.json")
                if (held := known.get(entry.directory)) and held[0] == stamps:
                    seen[entry.directory] = held
                elif all(map(is_settled, stamps)):
                    base = entry.read_cm("meta.json") if stamps[1][0] != _EMPTY_BYTES else {}
                    seen[entry.directory], changed = (stamps, _with_changes(base, entry)), True
            except (CkError, OSError):
                continue  # `read_meta` tells
        if changed:
            store_cached(path, seen)
        self._prefetched = {directory: held[1] for directory, held in seen.items()}

    def read_meta(self, entry: Entry) -> dict[str, Any]:
        if (meta := self._prefetched.pop(entry.directory, None)) is not None:
            return meta
        return _with_changes(entry.read_cm("meta.json"), entry)  # the file is empty, unless CK or a person wrote it

    def write_meta(self, entry: Entry, meta: dict[str, Any]) -> None:
        base, changes = entry.read_cm("meta.json"), list_changes(entry)
        if base and not changes:  # CK's own entry, where CK must go on finding the metadata
            super().write_meta(entry, meta)
            return
        if not (entry.path / ".cm" / "meta.json").exists():
            super().write_meta(entry, {})
        if change := _difference(self.read_meta(entry), meta):
            _write_change(entry, change, changes)

    def settle(self, entry: Entry) -> None:
        resolve(f"{_SPOOL}:settle")(entry)

    def hand_over(self, entry: Entry, heir: Entry | None) -> None:
        resolve(f"{_SPOOL}:hand_over")(entry, heir)

    def unite(self, entry: Entry, held: Entry) -> None:
        resolve("ckrepo_modules.experiment.union:unite")(entry, held)


def _stamp(path: str) -> Stamp:
    try:
        return stamp_of(os.stat(path))  # noqa: PTH116
    except FileNotFoundError:
        return 0, 0, 0


def _with_changes(meta: dict[str, Any], entry: Entry) -> dict[str, Any]:
    for path in list_changes(entry):
        meta = apply_change(meta, path)
    return meta


def list_changes(entry: Entry) -> list[str]:
    """Oldest first: a name starts with one more than the highest number that its writer saw."""
    directory = f"{entry.directory}/{META_RECORDS}"
    try:
        names = os.listdir(directory)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [f"{directory}/{name}" for name in sorted(names) if name.endswith(".json") and name[:8].isdecimal()]


def apply_change(meta: dict[str, Any], path: str) -> dict[str, Any]:
    change = read_json(path)
    try:
        check_format(change, path)
        for keys in change.get("unset", ()):
            meta = _without(meta, keys)
        if "set" in change:
            meta = merge_deeply(meta, change["set"])
        if "tag" in change or "untag" in change:
            tags = dict.fromkeys([*tags_of(meta), *change.get("tag", ())] if meta else change.get("tag", ()))
            for tag in change.get("untag", ()):
                tags.pop(tag, None)
            meta["tags"] = list(tags)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise CkError(f"{path} is no record of metadata; `ck-lite check --repair` sets it aside") from error
    return meta


def _without(meta: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    first, *rest = keys
    if not rest:
        return {key: value for key, value in meta.items() if key != first}
    return meta | {first: _without(meta[first], rest)} if isinstance(meta.get(first), dict) else meta


def _difference(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    old_tags, new_tags = tags_of(old), tags_of(new)
    old_rest, new_rest = ({key: value for key, value in meta.items() if key != "tags"} for meta in (old, new))
    changed, unset = _compare(old_rest, new_rest, [])
    change = {
        "set": changed,
        "unset": [keys for keys in unset if keys != [_TITLE]],
        "tag": [tag for tag in new_tags if tag not in old_tags],
        "untag": [tag for tag in old_tags if tag not in new_tags],
    }
    return {key: value for key, value in change.items() if value}


def _compare(old: dict[str, Any], new: dict[str, Any], above: list[str]) -> tuple[dict[str, Any], list[list[str]]]:
    if len(above) > MAX_NESTING:
        raise CkError(f"the metadata is nested more than {MAX_NESTING} levels deep")
    changed: dict[str, Any] = {}
    unset = [[*above, key] for key in old if key not in new]
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            inner, inner_unset = _compare(old[key], value, [*above, key])
            changed |= {key: inner} if inner else {}
            unset += inner_unset
        elif key not in old or repr(old[key]) != repr(value):  # 1 equals True, and NaN differs from itself
            changed[key] = value
    return changed, unset


def _write_change(entry: Entry, change: dict[str, Any], earlier: list[str]) -> None:
    text = stored_json({"ck_lite_format": FORMAT, **change})
    number = int(earlier[-1].rpartition("/")[2][:8]) + 1 if earlier else 1
    with locked(entry.path):
        path = directory_to_write(entry, META_RECORDS) / f"{number:08}-{derived_uid(text)}.json"
        write_atomically(path, f"{text}\n".encode())
