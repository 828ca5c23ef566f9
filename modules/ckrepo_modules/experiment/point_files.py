"""Points that another tool wrote into an experiment's directory, as `PREFIX-*.json` files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator

from ckrepo import Entry
from ckrepo.registry import registry
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.storage.layout import list_files


class PointFiles(ABC):
    """One tool's files in one experiment. A subclass is registered with the hook `ck_point_files`."""

    def __init__(self, entry: Entry, files: list[os.DirEntry[str]]) -> None:
        self.entry, self.files = entry, files

    @abstractmethod
    def sources(self) -> list[os.DirEntry[str]]:
        """The files that `read` depends on."""

    @abstractmethod
    def read(self) -> tuple[list[Point], dict[str, str]]:
        """The points, and path -> what is wrong, for the files that cannot be read."""

    @abstractmethod
    def ids(self) -> Collection[str]:
        """The ids of all points, also of those that cannot be read."""

    @abstractmethod
    def problems(self) -> Iterator[tuple[str, str]]:
        """Each damage that `check` should report, with the remedy."""

    @abstractmethod
    def delete(self, ids: Collection[str]) -> None: ...


def find_point_files(entry: Entry) -> list[PointFiles]:
    by_prefix: dict[str, list[os.DirEntry[str]]] = {}
    for file in list_files(entry.directory, ".json"):
        if "-" in file.name:
            by_prefix.setdefault(file.name.partition("-")[0], []).append(file)
    kinds = {prefix: registry().provided("ck_point_files", prefix) for prefix in by_prefix}
    return [kind(entry, by_prefix[prefix]) for prefix, kind in kinds.items() if kind]


def read_point_files(tools: list[PointFiles]) -> tuple[list[Point], dict[str, str]]:
    results = [files.read() for files in tools]
    damage = {path: cause for _, causes in results for path, cause in causes.items()}
    return [point for points, _ in results for point in points], damage
