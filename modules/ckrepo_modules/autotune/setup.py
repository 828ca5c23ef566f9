"""What every live search works out from its flags, before it opens a device."""

from dataclasses import replace

from ckrepo_modules.autotune.flags import NONE, SearchFlags
from ckrepo_modules.common.front import front_objectives
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.device.description import Device
from ckrepo_modules.engine.observer import observed_metrics
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RecordFlags
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.run.objective import program_objective
from ckrepo_modules.run.tuned import Tuning


class Setup:
    """`search` always names its objective. `front` has those of --pareto."""

    def __init__(self, program: Program, search: SearchFlags, protocol: Protocol, recording: RecordFlags) -> None:
        self._program, self.protocol = program, protocol
        self._observed = observed = observed_metrics(protocol.observers)
        self.front = front_objectives(
            search.pareto or (), search, lambda flags: program_objective(program, flags, observed, [])
        )
        search = search.led_by(self.front)
        self.search = replace(search, objective=search.objective or Objective().expression)
        name = program.name if recording.record is None else recording.record
        self.recording = replace(recording, record=None if name.lower() == NONE else name)

    def tuning(self, device: Device) -> Tuning:
        """The choices as they now stand. Making it checks the objective."""
        return Tuning(self._program, device, self.search, observed=self._observed)
