"""Reads the points that CK wrote, in place."""

import os
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from ckrepo import CkError, Entry, timer
from ckrepo.documents import read_json
from ckrepo.entries import EntryKind
from ckrepo_modules.ck.conversion import column_names, point_of_series
from ckrepo_modules.ck.flat import Series, series_of_flat
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.point_files import PointFiles
from ckrepo_modules.experiment.storage.layout import RESTORE, list_files

PREFIX = "ckp-"
_FLAT = ".flat.json"


def ck_point_files(entry: Entry) -> dict[str, dict[str, str]]:
    """Point -> part ("flat", "features", "0001", ...) -> path."""
    return CkPointFiles(entry, list_files(entry.directory, ".json", PREFIX)).ids()


def read_ck_file(path: str) -> dict[str, Any]:
    try:
        document = read_json(path)
    except PermissionError as error:
        raise CkError(f"{path} cannot be read: {error.strerror}") from error
    if not isinstance(document, dict):
        raise CkError(f"{path} holds no JSON object")
    return document


class CkPointFiles(PointFiles):
    def sources(self) -> list[os.DirEntry[str]]:
        return [file for file in self.files if file.name.endswith(_FLAT)]

    def ids(self) -> dict[str, dict[str, str]]:
        points: dict[str, dict[str, str]] = {}
        for file in self.files:
            point, _, part = file.name[len(PREFIX) : -len(".json")].partition(".")
            if len(point) == 16 and part:
                points.setdefault(point, {})[part] = file.path
        return points

    def read(self) -> tuple[list[Point], dict[str, str]]:
        stored: dict[str, Series] = {}
        damage, points = {}, []
        with timer("read CK's points"):
            for file in self.sources():
                try:
                    stored[file.name[len(PREFIX) : -len(_FLAT)]] = series_of_flat(read_ck_file(file.path))
                except CkError as error:
                    damage[file.path] = "it" + str(error).removeprefix(file.path)
            names = column_names(chain.from_iterable(stored.values()))
            for point_id, series in stored.items():
                point = point_of_series(series, names)
                point["point"], point["timestamp"] = point_id, ""  # CK does not note when it took a point
                point["provenance"].update({"origin": "imported", "action": "ck", "run_id": point_id})
                points.append(point)
        return points, damage

    def problems(self) -> Iterator[tuple[str, str]]:
        for point, parts in self.ids().items():
            if "flat" not in parts:
                yield f"{self.entry.directory}/{PREFIX}{point}{_FLAT} is missing, so the point is in no table", RESTORE
            for path in parts.values():
                try:
                    read_ck_file(path)
                except CkError as error:
                    yield str(error), f"{RESTORE}, or `ck-lite delete_points {self.entry} --point={point}`"

    def delete(self, ids: Collection[str]) -> None:
        """As CK does it: the files go, and the count in the metadata follows."""
        stored = self.ids()
        for point in ids:
            for path in stored.pop(point).values():
                Path(path).unlink(missing_ok=True)
        if ids and "points" in (meta := self.entry.read_cm("meta.json")):
            EntryKind().write_meta(self.entry, meta | {"points": str(len(stored))})
