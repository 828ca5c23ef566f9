"""Records the points and choices of one run, with what produced them."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

from ckrepo import CkError, Entry, timer
from ckrepo.errors import describe_os_error
from ckrepo.names import random_uid
from ckrepo.release import VERSION
from ckrepo.terminal import say
from ckrepo_modules.common.dependencies import remember
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.device.description import host_device
from ckrepo_modules.engine.observer import observed_metrics
from ckrepo_modules.engine.points import point_of
from ckrepo_modules.engine.privacy import scrubbed
from ckrepo_modules.engine.protocol import Measurement, Protocol
from ckrepo_modules.engine.result_cache import Required, ResultCache, reuse_key, toolchain_of
from ckrepo_modules.experiment.destination import add_tags, open_for_recording
from ckrepo_modules.experiment.order import offset_past
from ckrepo_modules.experiment.recorder import Recorder
from ckrepo_modules.experiment.storage.records import Choice
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.program.description.model import Job, Program
from ckrepo_modules.program.git_state import git_state
from ckrepo_modules.program.runner import runs_on_host
from ckrepo_modules.repo.sources import NotKeptError, add_sources, keep_sources, read_sources


@dataclass(frozen=True)
class RecordFlags:
    """
    Args:
        record: The experiment that keeps each point as it finishes. Points that it already has are reused.
        tags: Tags to add to that experiment.
        again: Measure again even the points that the experiment already has.
        retry_failed: Measure again the points that failed.
        note: A few words on what is being tried, which `revisions` shows. Points without this note are measured again.
        with_sources: Also put the program's declared files into the experiment, so that a colleague can run them.
            Points that were measured with other files are measured again.
    """

    record: str | None = None
    tags: list[str] | None = None
    again: bool = False
    retry_failed: bool = False
    note: str | None = None
    with_sources: bool = False


class RunRecord:
    """The points of one run. Entering it fails at once if the experiment cannot be written.

    `swept` names the tunables that the run varies or sets by hand.
    """

    def __init__(self, action: str, flags: RecordFlags, swept: Iterable[str] = ()) -> None:
        self.action, self.flags, self.swept = action, flags, set(swept)
        self.run_id = random_uid()
        self.entry: Entry | None = None
        self.cache = ResultCache(None)
        self._clock_offset = 0.0
        self._provenances: dict[str, Provenance] = {}
        self._git: dict[Program, Provenance] = {}
        self._sources: dict[Program, str] = {}
        self._recorder: Recorder | None = None
        self._exits = ExitStack()
        self._lock = threading.Lock()  # the devices of a cluster are tuned side by side

    def __enter__(self) -> Self:
        if self.flags.record is not None:
            with timer("record"):
                self.entry = open_for_recording(self.flags.record)
                if self.flags.tags:
                    add_tags(self.entry, self.flags.tags)
                table = Table.load([self.entry])
                own = (order for order, source in zip(table.orders, table.column("source_hash"), strict=True) if source)
                self._clock_offset = offset_past(max(own, default=""))
                self.cache = ResultCache(
                    None if self.flags.again else table, retry_failed=self.flags.retry_failed, required=self._required
                )
                self._recorder = self._exits.enter_context(Recorder(self.entry))
        return self

    def __exit__(self, *error: Any) -> None:
        self._exits.__exit__(*error)
        if self.entry and isinstance(error[1], KeyboardInterrupt):
            say(f"every finished point is kept in {self.entry.cid}; the same command resumes")

    def add(self, job: Job, measurement: Measurement, protocol: Protocol, **details: Any) -> Point:
        """Make the point, and record it if there is an experiment. `details` go into its provenance."""
        if not measurement.complete:
            details["cut_short"] = True
        elif measurement.status == "timeout":
            details["timeout"] = protocol.timeout
        if measurement.read and self._recorder:
            details["dependencies"] = remember(measurement.read)
        point = point_of(job, measurement)
        point["key"] = reuse_key(job, protocol, measurement.device)
        with self._lock:
            point["provenance"] = self._provenance(job, protocol, measurement, details)
            if self._recorder:
                self._recorder.add(point)
        return point

    def add_choices(self, choices: list[Choice]) -> None:
        with self._lock:
            if self._recorder and choices:
                self._recorder.add_choices(choices)

    def _provenance(
        self, job: Job, protocol: Protocol, measurement: Measurement, details: dict[str, Any]
    ) -> Provenance:
        program, variant, dataset, device = job.program, job.variant, job.problem.dataset, measurement.device
        if dataset:
            details["dataset_checksum"] = dataset.checksum
        if toolchain := toolchain_of(job, device):
            details["environment"] = digest_of(toolchain)
        if program.is_inline:
            details["inline"] = True
        on_host = runs_on_host(job)
        beside_gpu = on_host and device.type != "cpu"
        provenance: Provenance = {
            "origin": "measured",
            "run_id": self.run_id,
            "action": self.action,
            "version": VERSION,
            "device": (host_device(device.host) if beside_gpu else device).record(),
            "host": device.host,
            "ran_on": "host" if on_host else "device",
            "source_hash": variant.source_hash,
            "format_1_hash": variant.format_1_hash,
            "seed": job.problem.seed,
            "cold_cache": protocol.cold_cache,
            "baseline": program.baseline or "",
            "tunables": list(variant.tune),
            "swept": [name for name in variant.tune if name in self.swept],
            "ck_keys": {flat_key: str(formula) for flat_key, formula in program.spec.ck_keys.items()},
            "details": details,
        }
        metrics = {**observed_metrics(protocol.observers), **program.metrics}.values()
        optional: Any = {
            "beside": beside_gpu and device.record(),
            **(self._git_state(program) if self._recorder or program.commit else {}),
            **({"history": details.pop("history")} if "history" in details else {}),
            "sources": variant.source_hash and self.keep_sources(program),
            "note": self.flags.note,
            "compiler": scrubbed(measurement.compiler, job, prose=False),
            "quick": protocol.quick,
            "clock_offset": self._clock_offset,
            "metrics": {metric.name: {"unit": metric.unit, "direction": metric.direction} for metric in metrics},
        }
        provenance.update({key: value for key, value in optional.items() if value})  # type: ignore[typeddict-item]
        return self._provenances.setdefault(repr(provenance), provenance)

    def _required(self, program: Program) -> Required:
        with self._lock:
            state = self._git_state(program) if self.action == "run" else {}
            return Required(
                note=self.flags.note,
                sources=self.keep_sources(program) if self.flags.with_sources else None,
                commit=state["git"]["commit"] if "history" in state else None,
            )

    def keep_sources(self, program: Program) -> str:
        """Their id. It is empty if the run is not recorded, or if they cannot be kept, which the user is told."""
        if self.entry and program.files and program not in self._sources:
            try:
                with timer("keep sources"):
                    self._sources[program] = id_ = keep_sources(program.files, program.digests, program.undeclared)
                    if self.flags.with_sources:
                        add_sources(read_sources(id_, ()), self.entry)
            except (NotKeptError, OSError) as error:
                cause = describe_os_error(error) if isinstance(error, OSError) else error
                if self.flags.with_sources:
                    raise CkError(f"the sources of {program.name} cannot go into the experiment: {cause}") from error
                say(f"the sources of {program.name} were not kept: {cause}")
                self._sources[program] = ""
        return self._sources.get(program, "")

    def _git_state(self, program: Program) -> Provenance:
        if program not in self._git:
            self._git[program] = git_state(program)
        return self._git[program]
