"""Reads the points that CK wrote, in place."""

import os

from ckrepo import Entry
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.storage.layout import list_files


def list_ck_files(entry: Entry) -> list[os.DirEntry[str]]:
    return list_files(entry.directory, ".flat.json", "ckp-")


def read_ck_points(entry: Entry) -> list[Point]:
    return []
