"""Records the points of a running sweep one by one, so that a kill loses none."""

from collections.abc import Iterable
from typing import Self

from ckrepo import CkError, Entry, timer
from ckrepo.errors import describe_os_error
from ckrepo.names import random_uid
from ckrepo_modules.common.point import NO_PROVENANCE, Point
from ckrepo_modules.experiment.order import timestamp_now
from ckrepo_modules.experiment.storage.layout import clear_leftovers
from ckrepo_modules.experiment.storage.records import Choice, PointEncoder, encode
from ckrepo_modules.experiment.storage.spool import Spool


class Recorder:
    """`with Recorder(entry) as recorder: recorder.add(point)`. When the block ends, the points are in the entry."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self._encoder = PointEncoder()

    def __enter__(self) -> Self:
        self.entry.check_writable()
        clear_leftovers(self.entry)
        self._spool = Spool(self.entry)
        return self

    def add(self, point: Point) -> str:
        """Store the point so that it outlasts this process. It is given its id and timestamp if it has none."""
        with timer("record"):
            point_id, timestamp = point.get("point") or random_uid(), point.get("timestamp") or timestamp_now()
            point["point"], point["timestamp"] = point_id, timestamp
            try:
                ref, lines = self._encoder.provenance_lines(point.get("provenance", NO_PROVENANCE))
                self._spool.append([*lines, self._encoder.point_line(point, point_id, timestamp, ref)])
            except BaseException:
                self._encoder = PointEncoder()  # the provenance may not have been written
                raise
        return point_id

    def add_choices(self, choices: Iterable[Choice]) -> None:
        self._spool.append(list(map(encode, choices)))

    def __exit__(self, *_: object) -> None:
        try:
            with timer("record"):
                self._spool.seal()
        except OSError as error:
            raise CkError(
                f"{describe_os_error(error)}; the points so far are kept in {self._spool.path}, "
                f"and the next command on {self.entry} that can write moves them in"
            ) from error
