"""What every live search works out from its flags, before it opens a device."""

import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from ckrepo.registry import registry
from ckrepo_modules.autotune.flags import NONE, SearchFlags
from ckrepo_modules.common.front import front_objectives
from ckrepo_modules.common.limits import parse_objective
from ckrepo_modules.common.metrics import BUILT_IN, Objective
from ckrepo_modules.device.description import Device
from ckrepo_modules.engine.observer import observed_metrics
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RecordFlags
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.program.runner import runners_metrics
from ckrepo_modules.run.flags import ProgramFlags
from ckrepo_modules.run.objective import program_objective
from ckrepo_modules.run.tuned import Tuning


class Setup:
    """`search` always names its objective. `front` has those of --pareto."""

    def __init__(
        self,
        program: Program,
        flags: ProgramFlags,
        search: SearchFlags,
        observers: tuple[str, ...],
        recording: RecordFlags,
    ) -> None:
        self.started, self.program, self.flags = time.monotonic(), program, flags
        observers = (*observers, *_observers_for(search.pareto or (), program, observers))
        self.protocol = Protocol(timeout=flags.timeout, observers=observers)
        self._observed = observed = observed_metrics(observers)
        self.front = front_objectives(
            search.pareto or (), search, lambda flags: program_objective(program, flags, observed, [])
        )
        search = search.led_by(self.front)
        self.search = replace(search, objective=search.objective or Objective().expression)
        name = program.name if recording.record is None else recording.record
        self.recording = replace(recording, record=None if name.lower() == NONE else name)

    def tuning(self, device: Device) -> Tuning:
        """The choices as they now stand. Making it checks the objective."""
        return Tuning(self.program, device, self.search, observed=self._observed)


def _observers_for(metrics: Iterable[str], program: Program, named: Collection[str]) -> Iterator[str]:
    """The observers that give these metrics, where nothing else can."""
    known = {*BUILT_IN, *program.metrics, *observed_metrics(named)}
    wanted = {name for metric in metrics for name in parse_objective(metric).names} - known
    if (reported := runners_metrics(program)) is not None and (wanted := wanted - reported):
        for name, _ in registry().each_provided("ck_observers"):
            if given := wanted & observed_metrics([name]).keys():
                wanted -= given
                yield name
