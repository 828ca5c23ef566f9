"""Finds the recorded points that can stand in for measuring a job."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from itertools import groupby
from typing import Any, NamedTuple

from ckrepo_modules.common.dependencies import is_current
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.point import Point, is_failure, is_history_point
from ckrepo_modules.common.statistics import noise
from ckrepo_modules.device.description import Device
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.experiment.revisions import latest_revisions
from ckrepo_modules.experiment.table import Table, group_rows
from ckrepo_modules.program.description.model import Job, Program
from ckrepo_modules.program.limits import skip_reason
from ckrepo_modules.program.runner import has_setup, runner_of

_PROCESSES_FOR_AN_INTERVAL = 6
_CHECKS = 6  # raise it when inputs or checks change, so that no point is reused that might now fail


def reuse_key(job: Job, protocol: Protocol, device: Device) -> str:
    """A hash of all that is known to affect a point before it is measured. What it then read is checked apart."""
    problem = job.problem
    return digest_of(
        _CHECKS, job.program.name, job.variant.source_hash, job.params, job.spelled, skip_reason(job),
        problem.key[1], problem.seed, device.model, device.host["machine"], protocol.cold_cache,
        sorted(protocol.observers), toolchain_of(job, device),
        *["setup_ms"] * has_setup(job.program),
    )  # fmt: skip


def toolchain_of(job: Job, device: Device) -> object:
    return device.toolchain or runner_of(job).toolchain(job)


class Required(NamedTuple):
    """What a run adds to the points of a program, where it does. A point that lacks it cannot stand in."""

    note: str | None = None
    sources: str | None = None
    commit: str | None = None


class ResultCache:
    """`table` is the experiment as the run found it, or None if nothing may be reused."""

    def __init__(
        self,
        table: Table | None,
        *,
        retry_failed: bool = False,
        required: Callable[[Program], Required] = lambda _: Required(),
    ) -> None:
        self.table, self._retry_failed, self._required = table, retry_failed, cache(required)
        self._renewed: dict[Any, str] = {}
        self._is_current = cache(is_current)  # many points share their dependencies

    @cached_property
    def _rows(self) -> dict[str | None, int]:
        """The newest row with each key."""
        return {key: row for row, key in enumerate(self.table.reuse_keys)} if self.table else {}

    def lookup(
        self, jobs: Iterable[Job], protocol: Protocol, devices: Sequence[Device], *, of_any_revision: bool = False
    ) -> dict[Job, Point]:
        """For each job its newest point from one of these devices, if that can stand in for measuring it."""
        if not self.table:
            return {}
        machines = {device.host["machine"]: device for device in devices}.values()
        rows = {job: max(self._rows.get(reuse_key(job, protocol, one), -1) for one in machines) for job in jobs}
        rows = {job: row for job, row in rows.items() if row >= 0}
        points = dict(zip(rows, self.table.points(rows.values()), strict=True))
        return {
            job: point | {"reused": True}
            for job, point in points.items()
            if (of_any_revision or not self._renews(job, point))
            and self._has_required(point, rows[job], self._required(job.program))
            and self._suffices(point, protocol)
        }

    def _has_required(self, point: Point, row: int, required: Required) -> bool:
        """In a history, a point of another commit will do if no other source has entered that history since."""
        provenance = point["provenance"]
        if required.note and provenance.get("note") != required.note:
            return False
        if required.sources and provenance.get("sources") != required.sources:
            return False
        if not required.commit:
            return True
        return is_history_point(provenance) and (
            provenance["git"]["commit"] == required.commit or row in self._latest_stretches
        )

    @cached_property
    def _latest_stretches(self) -> set[int]:
        """The rows of each variant's history since its source last changed."""
        assert self.table is not None
        sources, provenances = self.table.column("source_hash"), self.table.provenances
        latest: set[int] = set()
        for rows in group_rows(self.table, ["program", "variant", "device", "machine"]).values():
            if rows := [row for row in rows if is_history_point(provenances[row])]:
                latest.update(next(groupby(reversed(rows), sources.__getitem__))[1])
        return latest

    @cached_property
    def _current(self) -> set[str]:
        assert self.table is not None
        return set(latest_revisions(self.table).column("point"))

    def _renews(self, job: Job, point: Point) -> bool:
        """After an edit is undone, one point is measured anew, which makes its revision the latest again."""
        scope = job.variant.source_hash, job.device.model, point["provenance"].get("host", {}).get("machine")
        return point["point"] not in self._current and self._renewed.setdefault(scope, point["key"]) == point["key"]

    def _suffices(self, point: Point, protocol: Protocol) -> bool:
        details = point["provenance"].get("details", {})
        if "dependencies" in details and not self._is_current(str(details["dependencies"])):
            return False
        if is_failure(point["status"]):
            out_of_time = point["status"] == "timeout" and not (protocol.quick and details.get("cut_short"))
            return not self._retry_failed and not (out_of_time and details.get("timeout", 0) < protocol.timeout)
        if point["status"] == "skipped" or protocol.quick:
            return True
        times, processes = point["samples"].get("time_ms", []), point.get("processes") or [0]
        if point["provenance"].get("quick") or len(times) < (protocol.repetitions or 1):
            return False
        if protocol.max_noise is not None and (noise(times, point.get("processes")) or 0) > protocol.max_noise:
            return False
        # A larger sweep asks for more processes, which alone is no reason to measure its recorded part again.
        return len(set(processes)) >= min(protocol.processes, _PROCESSES_FOR_AN_INTERVAL)
