"""Reads the points that CK wrote, in place."""

import os
from itertools import chain
from typing import Any

from ckrepo import CkError, Entry, timer
from ckrepo.documents import read_json
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.ck.conversion import column_names, point_of_series
from ckrepo_modules.experiment.ck.flat import Series, series_of_flat
from ckrepo_modules.experiment.storage.layout import list_files

PREFIX = "ckp-"
_FLAT = ".flat.json"


def list_ck_files(entry: Entry) -> list[os.DirEntry[str]]:
    return list_files(entry.directory, _FLAT, PREFIX)


def ck_point_files(entry: Entry) -> dict[str, dict[str, str]]:
    """Point -> part ("flat", "features", "0001", ...) -> path."""
    points: dict[str, dict[str, str]] = {}
    for file in list_files(entry.directory, ".json", PREFIX):
        point, _, part = file.name[len(PREFIX) : -len(".json")].partition(".")
        if len(point) == 16 and part:
            points.setdefault(point, {})[part] = file.path
    return points


def read_ck_file(path: str) -> dict[str, Any]:
    try:
        document = read_json(path)
    except PermissionError as error:
        raise CkError(f"{path} cannot be read: {error.strerror}") from error
    if not isinstance(document, dict):
        raise CkError(f"{path} holds no JSON object")
    return document


def read_ck_points(entry: Entry) -> tuple[list[Point], dict[str, str]]:
    """The points in the order of their ids, and path -> what is wrong, for those that cannot be read."""
    if not (files := list_ck_files(entry)):
        return [], {}
    held: dict[str, Series] = {}
    damage = {}
    with timer("read CK's points"):
        for file in files:
            try:
                held[file.name[len(PREFIX) : -len(_FLAT)]] = series_of_flat(read_ck_file(file.path))
            except CkError as error:
                damage[file.path] = "it" + str(error).removeprefix(file.path)
        names = column_names(chain.from_iterable(held.values()))
        points = []
        for point_id, series in held.items():
            point = point_of_series(series, names)
            point["point"], point["timestamp"] = point_id, ""  # CK does not note when it took a point
            point["provenance"].update({"origin": "imported", "action": "ck", "run_id": point_id})
            points.append(point)
    return points, damage
