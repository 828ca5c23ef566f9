"""load, find, list and search."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

from ckrepo import CkError, Entry, Target
from ckrepo.documents import strict_json
from ckrepo.entries import tags_of
from ckrepo.gc_pause import paused_gc
from ckrepo.lookup import find_entries, list_entries, with_meta
from ckrepo.names import has_wildcard, matches
from ckrepo.terminal import say


class Listing(NamedTuple):
    """
    Args:
        tags: Keep the entries that have all of these tags.
        add_meta: Return each entry's metadata too.
        add_info: Return each entry's info.json too.
        all: Print whole names, as repo:module:entry.
    """

    tags: list[str] | None = None
    add_meta: bool = False
    add_info: bool = False
    all: bool = False


def load(entry: Entry) -> dict[str, Any]:
    """Show an entry's metadata."""
    info = entry.read_cm("info.json")
    return {
        **entry.identity(),
        "data_alias": entry.name,
        "data_name": info.get("data_name", entry.name),
        "path_repo": str(entry.repo.path),
        "dict": entry.meta,
        "info": info,
        "desc": entry.read_cm("desc.json"),
        "updates": entry.read_cm("updates.json"),
    }


def find(target: Target) -> dict[str, Any]:
    """Show where an entry is."""
    entries = find_entries(target)
    return {**entries[0].identity(), "number_of_entries": len(entries)}


def list_(target: Target, *, listing: Listing) -> dict[str, Any]:
    """List entries. Any part of the name can hold the wildcards * and ?."""
    return search(target, listing=listing)


@paused_gc()
def search(
    target: Target,
    *,
    listing: Listing,
    search_dict: dict[str, Any] | None = None,
    search_string: str | None = None,
    ignore_case: bool = False,
) -> dict[str, Any]:
    """List the entries whose metadata matches.

    Args:
        search_dict: Keys and values that the metadata must hold, at any depth.
        search_string: Text that some value must equal; it can hold * and ?.
        ignore_case: Let text match in either letter case.
    """
    entries, tags, found = list_entries(target), set(listing.tags or ()), []
    reads_meta = tags or listing.add_meta or search_dict or search_string
    for entry, meta in with_meta(entries) if reads_meta else zip(entries, repeat(dict[str, Any]())):
        if (
            (not tags or tags.issubset(tags_of(meta)))
            and (not search_dict or holds(meta, search_dict, ignore_case))
            and (not search_string or _mentions(meta, search_string, ignore_case))
        ):
            try:
                found.append(_describe(entry, meta, listing))
            except (CkError, PermissionError) as error:
                say(f"{entry.cid} is left out: {error}")
    return {"lst": found, "whole_names": listing.all or not target.module or has_wildcard(target.module)}


def _describe(entry: Entry, meta: dict[str, Any], listing: Listing) -> dict[str, Any]:
    item = entry.identity()
    if listing.add_meta:
        item["meta"] = meta
    if listing.add_info:
        item["info"] = entry.read_cm("info.json")
    return item


def holds(value: Any, wanted: Any, ignore_case: bool = False) -> bool:
    """Whether `wanted` is a part of `value`, at any depth."""
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(k in value and holds(value[k], wanted[k], ignore_case) for k in wanted)
    if isinstance(wanted, list):
        return isinstance(value, list) and all(item in value for item in wanted)
    if ignore_case and isinstance(value, str) and isinstance(wanted, str):
        return value.casefold() == wanted.casefold()
    return bool(value == wanted)


def _mentions(meta: dict[str, Any], pattern: str, ignore_case: bool) -> bool:
    fold = str.casefold if ignore_case else str
    return any(matches(fold(pattern), fold(str(leaf))) for leaf in _leaves(meta))


def _leaves(document: Any) -> Iterator[Any]:
    waiting = [document]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        else:
            yield value


def show_path(result: dict[str, Any]) -> str:
    return str(result["path"])


def show_meta(result: dict[str, Any]) -> str:
    return strict_json(result["dict"])


def show_list(result: dict[str, Any]) -> str:
    form = "{repo_uoa}:{module_uoa}:{data_uoa}" if result["whole_names"] else "{data_uoa}"
    return "\n".join(form.format_map(item) for item in result["lst"])
