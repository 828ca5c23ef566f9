"""Point files: another tool's `timing-*.json`, such as {"variant": "a", "time_ms": 1.5}, read where they lie."""

import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from ckrepo.names import derived_uid
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.point_files import PointFiles


class TimingFiles(PointFiles):
    def sources(self) -> list[os.DirEntry[str]]:
        return self.files

    def ids(self) -> dict[str, str]:
        return {derived_uid(file.name): file.path for file in self.files}

    def read(self) -> tuple[list[Point], dict[str, str]]:
        points: list[Point] = []
        damage = {}
        for point_id, path in self.ids().items():
            try:
                timing = json.loads(Path(path).read_text())
                variant, time_ms = str(timing["variant"]), float(timing["time_ms"])
            except (OSError, ValueError, KeyError, TypeError):
                damage[path] = "it needs a variant and a time_ms"
                continue
            points.append(
                {
                    "point": point_id,
                    "timestamp": "",
                    "variant": variant,
                    "params": {},
                    "status": "ok",
                    "metrics": {"time_ms": time_ms},
                    "samples": {"time_ms": [time_ms]},
                    "provenance": {"origin": "imported", "run_id": point_id},
                }
            )
        return points, damage

    def problems(self) -> Iterator[tuple[str, str]]:
        for path, cause in self.read()[1].items():
            yield f"{path}: {cause}", "correct it or remove it"

    def delete(self, ids: Collection[str]) -> None:
        paths = self.ids()
        for point_id in ids:
            Path(paths[point_id]).unlink()
