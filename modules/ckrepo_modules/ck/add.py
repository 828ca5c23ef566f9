"""add: an empty experiment, or one point in CK's form."""

from dataclasses import dataclass
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.documents import merge_deeply
from ckrepo.entries import tags_of
from ckrepo.names import matches, random_uid
from ckrepo.release import VERSION
from ckrepo_modules.ck.conversion import column_names, point_of_series
from ckrepo_modules.ck.documents import SUB_POINTS, ck_documents, flat_identity, original_of, series_of, sub_points
from ckrepo_modules.ck.flat import series_of_document
from ckrepo_modules.common.point import ORIGINAL, Point
from ckrepo_modules.device.description import host_facts
from ckrepo_modules.entry.edits import NewEntry
from ckrepo_modules.entry.edits import add as add_entry
from ckrepo_modules.experiment.batches import write_lone_point
from ckrepo_modules.experiment.columns import parameter_column
from ckrepo_modules.experiment.destination import add_tags, locked_for_recording
from ckrepo_modules.experiment.storage.records import as_plain_data
from ckrepo_modules.experiment.table import Table

_MEASURED = ("characteristics", "characteristics_list")
_KINDS = {
    **dict.fromkeys(("choices", "features", "pipeline_state", "characteristics", "meta", "dict"), dict),
    **dict.fromkeys(("choices_order", "characteristics_list"), list),
}
_OF_THE_ENTRY = ("meta", "tags", "dict", "characteristics")


@dataclass(frozen=True)
class PointFlags:
    """
    Args:
        experiment_uoa: Record --dict as a point of this experiment, which is created if need be.
        experiment_uid: The same, by UID.
        experiment_repo_uoa: The experiment's repository.
        search_point_by_features: Pool the samples with those of the point that was added with the same choices and
            features.
        features_keys_to_process: The flat keys that must then agree, such as '##choices#*'.
        record_all_subpoints: Count a pooled add in `sub_point`. Every sample is always kept.
    """

    experiment_uoa: str = ""
    experiment_uid: str = ""
    experiment_repo_uoa: str = ""
    search_point_by_features: bool = False
    features_keys_to_process: list[str] | None = None
    record_all_subpoints: bool = False


def add(target: Target, *, new: NewEntry, flags: PointFlags) -> dict[str, Any]:
    """Create an empty experiment, or record one point as CK does.

    A point is a --dict of choices, features, and characteristics or a characteristics_list; it can hold meta and tags.
    """
    given, name = new.dict_ or {}, flags.experiment_uoa or flags.experiment_uid
    if not name and not any(key in given for key in _MEASURED):
        return add_entry(target, new=new)
    if not (name := name or target.name):
        raise CkError("name the point's experiment with --experiment-uoa")
    given = _checked(as_plain_data(given))
    subpoint: dict[str, Any] = {"features": {}, "choices": {}, "choices_order": []}
    subpoint |= {key: value for key, value in given.items() if key not in _OF_THE_ENTRY}
    subpoint["characteristics_list"] = [
        *given.get("characteristics_list", ()),
        *filter(None, [given.get("characteristics")]),
    ]
    point = _point_of(subpoint)  # before the experiment is made, so that a bad point leaves nothing behind
    meta = merge_deeply(given.get("dict", {}), {"meta": given["meta"]} if given.get("meta") else {})
    address = str(Target(flags.experiment_repo_uoa or target.repo, "experiment", name))
    with locked_for_recording(address, alone=flags.search_point_by_features) as entry:
        earlier = _same_point(entry, point, flags.features_keys_to_process) if flags.search_point_by_features else None
        if earlier:
            subpoint["characteristics_list"][:0] = original_of(earlier)["characteristics_list"]
            point = _point_of(subpoint)
            point["provenance"]["details"][SUB_POINTS] = sub_points(earlier) + flags.record_all_subpoints
        add_tags(entry, [*tags_of(given), *(new.tags or ())], meta)
        write_lone_point(entry, point, replacing=earlier)
        identity = entry.identity()
    documents = ck_documents(point, density=False)
    return identity | {
        "point": point["point"],
        "sub_point": sub_points(point),
        "recorded_uid": entry.uid,
        "dict_flat": documents["flat"],
        "flat_features": documents["features_flat"],
    }


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in given.items() if value not in ("", None)}  # CK's ways to leave a key out
    if not given.keys() & {"choices", "features", *_MEASURED}:
        raise CkError("a point needs --dict with choices, features, characteristics or characteristics_list")
    for key, kind in _KINDS.items():
        if not isinstance(given.get(key, kind()), kind):
            raise CkError(f"the point's {key!r} must be a {kind.__name__}, not a {type(given[key]).__name__}")
    if not all(isinstance(repetition, dict) for repetition in given.get("characteristics_list", ())):
        raise CkError("the point's 'characteristics_list' must hold one dict for each repetition")
    return given


def _point_of(subpoint: dict[str, Any]) -> Point:
    series = series_of_document(subpoint)
    point = point_of_series(series, column_names(series))
    point["point"] = random_uid()
    provenance = point["provenance"]
    provenance.update({"origin": "added", "action": "add", "version": VERSION, "run_id": point["point"]})
    provenance.setdefault("host", {"machine": host_facts()["machine"]})
    provenance["details"][ORIGINAL] = subpoint
    return point


def _same_point(entry: Entry, point: Point, patterns: list[str] | None) -> Point | None:
    """The newest added point from this machine whose identity agrees."""

    def identity(one: Point) -> dict[str, Any]:
        flat = {key: value for key, value in flat_identity(one).items() if value != ""}
        return {key: flat[key] for key in flat if any(matches(pattern, key) for pattern in patterns or ["*"])}

    wanted, names = identity(point), column_names(series_of(point))
    # The table narrows the search, so that few whole points are read.
    cells = {
        parameter_column(name): point["params"][name] for key in wanted if (name := names.get(key)) in point["params"]
    }
    cells |= {"origin": "added", "machine": point["provenance"]["host"]["machine"]}
    table = Table.load([entry])
    if not all(map(table.has, cells)):
        return None
    candidates = table.points(row for row, key in enumerate(table.keys(list(cells))) if key == (*cells.values(),))
    return next((one for one in reversed(candidates) if original_of(one) and identity(one) == wanted), None)


def show_added(result: dict[str, Any]) -> str:
    return f"recorded point {result['point']} in {result['path']}" if "point" in result else str(result["path"])
