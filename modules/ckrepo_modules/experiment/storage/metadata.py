"""An experiment's tags and metadata, kept as records of changes so that two copies can merge."""

import os
from typing import Any

from ckrepo import CkError, Entry
from ckrepo.documents import merge_deeply, read_json, stored_json
from ckrepo.entries import directory_to_write, tags_of
from ckrepo.files import write_atomically
from ckrepo.limits import MAX_NESTING
from ckrepo.locks import locked
from ckrepo.names import derived_uid
from ckrepo_modules.experiment.storage.layout import FORMAT, META_RECORDS, check_format

TITLE = "data_name"


def with_changes(meta: dict[str, Any], entry: Entry) -> dict[str, Any]:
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
        raise CkError(f"{path} is not a valid metadata file; `ck-lite check --repair` sets it aside") from error
    return meta


def _without(meta: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    first, *rest = keys
    if not rest:
        return {key: value for key, value in meta.items() if key != first}
    return meta | {first: _without(meta[first], rest)} if isinstance(meta.get(first), dict) else meta


def difference(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    old_tags, new_tags = tags_of(old), tags_of(new)
    old_rest, new_rest = ({key: value for key, value in meta.items() if key != "tags"} for meta in (old, new))
    changed, unset = _compare(old_rest, new_rest, [])
    change = {
        "set": changed,
        "unset": [keys for keys in unset if keys != [TITLE]],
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


def write_change(entry: Entry, change: dict[str, Any], earlier: list[str]) -> None:
    text = stored_json({"ck_lite_format": FORMAT, **change})
    number = int(earlier[-1].rpartition("/")[2][:8]) + 1 if earlier else 1
    with locked(entry.path):
        path = directory_to_write(entry, META_RECORDS) / f"{number:08}-{derived_uid(text)}.json"
        write_atomically(path, f"{text}\n".encode())
