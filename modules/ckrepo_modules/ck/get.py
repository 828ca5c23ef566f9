"""get: CK's table of flat keys."""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Annotated, Any

from ckrepo import CkError, Entry, Target
from ckrepo.errors import NotFoundError
from ckrepo.gc_pause import paused_gc
from ckrepo.terminal import format_table, say
from ckrepo.values import to_integer
from ckrepo_modules.ck.documents import ck_documents
from ckrepo_modules.ck.flat import Series, flatten, statistic, with_statistics
from ckrepo_modules.ck.point_files import read_ck_file
from ckrepo_modules.ck.points import ours_and_theirs, same_features
from ckrepo_modules.ck.series_cache import flat_forms
from ckrepo_modules.entry.queries import holds
from ckrepo_modules.experiment.selection import Selection, select_entries
from ckrepo_modules.experiment.table import Table, sort_key


@dataclass(frozen=True)
class FlatKeys:
    """
    Args:
        flat_keys_list: The flat keys of the columns, such as '##characteristics#run#execution_time#min'.
        flat_keys_list_ext: An ending to add to each of them.
        flat_keys_index: In place of a list, take every key that starts with this.
        flat_keys_index_end: The ending that those keys must have.
        flat_keys_index_end_range: Follow each of those keys by the one with this ending, such as '#halfrange'.
    """

    flat_keys_list: list[str] | None = None
    flat_keys_list_ext: str = ""
    flat_keys_index: str = ""
    flat_keys_index_end: str = "#min"
    flat_keys_index_end_range: str = ""

    @cached_property
    def _listed(self) -> dict[str, tuple[str, str, str]]:
        """Key -> its series, `#` and its statistic."""
        return {key: key.rpartition("#") for key in self.choose([])}

    def choose(self, flats: list[dict[str, Any]]) -> list[str]:
        if self.flat_keys_list and not self.flat_keys_index:
            return [key + self.flat_keys_list_ext for key in self.flat_keys_list]
        held = {key for flat in flats for key in flat}
        start, end, spread = self.flat_keys_index, self.flat_keys_index_end, self.flat_keys_index_end_range
        keys = sorted(key for key in held if key.startswith(start) and key.endswith(end))
        return [one for key in keys for one in (key, key.removesuffix(end) + spread)] if end and spread else keys

    def statistics_of(self, series: Series) -> dict[str, Any]:
        """The flat keys that can be among the chosen ones; working out all of them takes several times longer."""
        if self._listed:
            return {key: statistic(series[name], end) for key, (name, _, end) in self._listed.items() if name in series}
        start, end = self.flat_keys_index, self.flat_keys_index_end
        wanted = {name: values for name, values in series.items() if name.startswith(start) or start.startswith(name)}
        if end == "#min" and not self.flat_keys_index_end_range:
            return {name + end: statistic(values, "min") for name, values in wanted.items()}
        return with_statistics(wanted, density="exp" in end + self.flat_keys_index_end_range or not end)


@dataclass(frozen=True)
class Matching:
    """
    Args:
        meta: Use the experiments whose `meta` holds these keys and values.
        search_dict: Use the experiments whose metadata holds these keys and values.
        ignore_case: Let their text match in either letter case.
        flat_features: Use the points whose features_flat.json is this dict, in either letter case.
        features: The same, before it is flattened.
        features_keys_to_ignore: Flat keys that need not agree. They can hold * and ?.
    """

    meta: dict[str, Any] | None = None
    search_dict: dict[str, Any] | None = None
    ignore_case: bool = False
    flat_features: dict[str, Any] | None = None
    features: dict[str, Any] | None = None
    features_keys_to_ignore: list[str] | None = None

    def entries(self, target: Target, tags: list[str] | None) -> list[Entry]:
        """As in CK, it is no error if there are none."""
        wanted = (self.search_dict or {}) | ({"meta": self.meta} if self.meta else {})
        try:
            entries = select_entries(target, tags)
        except NotFoundError as error:
            say(str(error))
            return []
        return [entry for entry in entries if not wanted or holds(entry.meta, wanted, self.ignore_case)]

    def keeps(self, features: dict[str, Any]) -> bool:
        wanted = self.flat_features or (self.features and flatten(self.features))
        return not wanted or same_features(features, wanted, self.features_keys_to_ignore or (), ignore_case=True)


def _to_index(value: Any) -> int | None:
    return None if value == "" else to_integer(value)  # CK's way to leave it out


def get(
    target: Target,
    *,
    selection: Selection,
    keys: FlatKeys,
    experiment_uoa: str = "",
    matching: Matching,
    prune_points: list[str] | None = None,
    load_json_files: list[str] | None = None,
    sort_index: Annotated[int | None, _to_index] = None,
    expand_list: bool = False,
    ignore_point_if_none: bool = False,
    ignore_graph_separation: bool = False,
    get_all_points: bool = False,
) -> dict[str, Any]:
    """Tabulate flat keys as CK does: a table for each experiment, and a row for each point.

    Args:
        experiment_uoa: Another way to name the experiment.
        prune_points: Use only these points.
        load_json_files: Return these parts of each point too, such as features or 0001.
        sort_index: Sort the rows by this column, counted from 0.
        expand_list: Give a row for each item of a list, where by default only its first is taken.
        ignore_point_if_none: Leave out the rows that lack a key.
        ignore_graph_separation: Put all experiments into one table.
        get_all_points: Ignore --flat-features and --features.
    """
    target = target._replace(name=target.name or experiment_uoa or "*")
    entries = matching.entries(target, selection.tags)
    with paused_gc():
        loaded = [
            (entry, point, parts)
            for entry in entries
            for point, parts in _documents(entry, selection, prune_points, load_json_files or [], keys)
            if get_all_points or matching.keeps(parts.get("features_flat", {}))
        ]
        loaded = _once_each(loaded, entries)
        real_keys = keys.choose([parts["flat"] for _, _, parts in loaded])
    if sort_index is not None and loaded and not 0 <= sort_index < len(real_keys):
        raise CkError(f"--sort-index={sort_index} is out of range: there are {len(real_keys)} columns, counted from 0")
    graphs: dict[Entry | None, list[tuple[list[Any], dict[str, Any]]]] = {}
    points, identity_of = [], cache(Entry.identity)
    for entry, point, parts in loaded:
        identity = identity_of(entry) | {"point_uid": point}
        points.append(identity | {part: parts.get(part, {}) for part in load_json_files or ()})
        graph = graphs.setdefault(None if ignore_graph_separation else entry, [])
        about = identity | {"features": parts.get("features_flat", {})}
        for row in _rows(list(map(parts["flat"].get, real_keys)), expand_list):
            if not (ignore_point_if_none and None in row):
                graph.append((row, about))
    if sort_index is not None:
        for graph in graphs.values():
            graph.sort(key=partial(_cell_order, sort_index))
    return {
        "table": {str(index): [row for row, _ in graph] for index, graph in enumerate(graphs.values())},
        "mtable": {str(index): [about for _, about in graph] for index, graph in enumerate(graphs.values())},
        "real_keys": real_keys,
        "points": points,
        "merged_meta": {key: value for entry in entries for key, value in _meta_of(entry).items()},
    }


def _once_each(loaded: list[tuple[Entry, str, Any]], entries: list[Entry]) -> list[tuple[Entry, str, Any]]:
    """Copies of an experiment in several repositories read as their union."""
    if len({entry.name for entry in entries}) == len(entries):
        return loaded
    union = Table.load(entries)
    living = {(entry, point) for entry in entries for point in union.of_entry(entry).column("point")}
    return [item for item in loaded if item[:2] in living]


def _cell_order(index: int, row: tuple[list[Any], Any]) -> Any:
    return sort_key(row[0][index])


def _meta_of(entry: Entry) -> dict[str, Any]:
    meta = entry.meta.get("meta")
    return meta if isinstance(meta, dict) else {}


def _documents(
    entry: Entry, selection: Selection, only: list[str] | None, extra: list[str], keys: FlatKeys
) -> list[tuple[str, dict[str, Any]]]:
    table, theirs = ours_and_theirs(entry, selection)
    if only:
        wanted = set(only)
        table = table.filter(point in wanted for point in table.column("point"))
        theirs = {point: paths for point, paths in theirs.items() if point in wanted}
    kept = {"flat", "features_flat", *extra}
    if extra:
        ours = (
            {part: content for part, content in ck_documents(one).items() if part in kept} for one in table.points()
        )
    else:
        forms = flat_forms(entry, table)
        ours = ({"flat": keys.statistics_of(series), "features_flat": identity} for series, identity in forms)
    documents = dict(zip(table.column("point"), ours, strict=True))
    for point, paths in theirs.items():
        parts = documents[point] = _read_parts(paths, kept)
        if "flat" not in extra:  # a point has thousands of keys, so hold on to few
            parts["flat"] = {key: parts["flat"].get(key) for key in keys.choose([parts["flat"]])}
    return sorted(documents.items())


def _read_parts(paths: dict[str, str], wanted: set[str]) -> dict[str, Any]:
    parts: dict[str, Any] = {"flat": {}}
    for part in wanted & paths.keys():
        try:
            parts[part] = read_ck_file(paths[part])
        except CkError as error:
            say(f"warning: {error}")
    return parts


def _rows(values: list[Any], expand: bool) -> list[list[Any]]:
    if list not in map(type, values):
        return [values]
    lists = [(value or [None]) if isinstance(value, list) else [value] for value in values]
    count = max(map(len, lists), default=1) if expand else 1
    return [[items[min(index, len(items) - 1)] for items in lists] for index in range(count)]


def show_get(result: dict[str, Any]) -> str:
    return "\n\n".join(format_table(result["real_keys"], rows) for rows in result["table"].values())
