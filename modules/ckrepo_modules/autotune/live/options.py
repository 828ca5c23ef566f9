"""What a rule may give, and the conditions on the sizes under which it may."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ckrepo import CkError
from ckrepo_modules.autotune.live.shape import Shape
from ckrepo_modules.autotune.strategy import Configuration
from ckrepo_modules.autotune.workload.features import is_number
from ckrepo_modules.common.expressions import parse_expression
from ckrepo_modules.common.point import is_failure
from ckrepo_modules.experiment.rules import Sizes, default_at, follow, holds, is_at, is_name
from ckrepo_modules.experiment.storage.records import Option, Rule
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.limits import skip_reason, suits
from ckrepo_modules.program.runner import runner_of
from ckrepo_modules.run.guards import all_of, guard_of, option_of, specialise, where_default

_PROBED_SHAPES = 4
_LONGEST_WAVES = 500
_PROBES = [(1, 2**power) for power in range(10, -1, -1)] + [(2.0**power, 0) for power in range(-12, 13)]  # times, plus


def _varying(shapes: list[Shape]) -> set[str]:
    names = {name for shape in shapes for name in shape.sizes}
    return {name for name in names if len({shape.sizes.get(name) for shape in shapes}) > 1}


class Options:
    """`candidates` are what a rule may keep. `shapes` have a winner, `speeds` has theirs, and `untuned` the default."""

    def __init__(self, workload: list[Shape], among: str, named: Sequence[str]) -> None:
        self.shapes = shapes = [shape for shape in workload if shape.leaders(among)]
        self._among, self._named = among, named
        self._all_speeds = {shape: shape.speeds() for shape in workload}
        self._distinguishing = _varying(workload)
        self.speeds = {shape: self._all_speeds[shape] for shape in shapes}
        self.untuned = {shape: shape.untuned(among) for shape in shapes}
        names = dict.fromkeys(name for shape in shapes for name in shape.sizes)
        values = {name: list(dict.fromkeys(shape.sizes.get(name) for shape in shapes)) for name in names}
        self._seen = {name: own for name, own in values.items() if None not in own and not all(map(is_number, own))}
        self._varying = _varying(shapes)
        self._free = [name for name in values if name not in self._seen or name in self._varying]
        tried = dict.fromkeys(one for own in self.speeds.values() for one, speed in own.items() if speed)
        complete = [one for one in tried if self._may_be_given(one) and self._has_met_all(one)]
        # What is wrong at one shape may be wrong at any that was not tried. Being too slow is no such fault.
        results = [
            (one, point["status"], shape.cost(point)) for shape in shapes for one, point in shape.results.items()
        ]
        faulty = {one for one, status, _ in results if is_failure(status) and status != "timeout"}
        beyond_limit = {one for one, status, cost in results if status == "ok" and cost == math.inf}
        sound = [one for one in complete if one not in faulty] or complete
        self.candidates = [one for one in sound if one not in beyond_limit] or sound

    def job(self, configuration: Configuration) -> Job:
        return next(shape.task.job(configuration) for shape in self.shapes if configuration in shape.points)

    def _may_be_given(self, configuration: Configuration) -> bool:
        job = self.job(configuration)
        competes = job.variant.name == self._among or not (self._among or job.variant.baseline)
        return competes and not job.variant.unlisted(job.tuning)

    def _has_met_all(self, configuration: Configuration) -> bool:
        return all(configuration in one.points or configuration not in one.task.space for one in self.shapes)

    def where_known(self) -> str:
        """A rule says nothing of a text or a switch that it has not seen."""
        return all_of(f"{name} in {values!r}" for name, values in self._seen.items() if is_name(name))

    def option(self, job: Job) -> Option:
        """Its guard also rules out each shape at which it did not work."""
        name = job.variant.name
        suited = not self._among and name not in self._named and suits(job)
        failures = (
            f"not ({is_at(shape.sizes, self._distinguishing)})"
            for shape, speeds in self._all_speeds.items()
            if (own := shape.task.space.find(name, job.tuning)) and speeds.get(own) == 0
        )
        return option_of(job, all_of([guard_of(job, self._free, suited=suited), *failures]))

    def waves(self) -> list[str]:
        """For each candidate, the most work-groups that a compute unit gets. Empty unless all can say so simply."""
        found = []
        for job in map(self.job, self.candidates):
            groups = " * ".join(f"({side})" for side in runner_of(job).work_groups(job.variant.settings))
            try:
                text = groups and specialise(f"max(1, cdiv({groups}, device.compute_units))", job, self._free)
            except (CkError, RecursionError):
                return []
            if not 0 < len(text) <= _LONGEST_WAVES or "[" in text:  # C has no lists, and the rule must export
                return []
            found.append(text)
        return found

    def default_regions(self) -> dict[str, Configuration]:
        """Where each configuration is the default. Empty unless a rule could give the default at every shape."""
        regions: dict[str, Configuration] = {}
        for shape, one in self.untuned.items():
            if not one or one not in self.candidates:
                return {}
            if not any(own == one and holds(when, shape.sizes) for when, own in regions.items()):
                if not (when := self._where_default(shape.task.job(one), shape.sizes)):
                    return {}
                regions[when] = one
        return regions

    def _where_default(self, job: Job, sizes: Sizes) -> str | None:
        with suppress(CkError, RecursionError):  # the condition may be too long to state
            return when if holds(when := where_default(job, self._free, self._among), sizes) else None
        return None

    def complete(self, rule: Rule) -> None:
        """Add what an exported function has to know, since it cannot ask the program."""
        for shape, params in self._probes():
            self._add_default(rule, shape, params)
        conditions = [*(one["guard"] for one in rule["options"]), *(one["when"] for one in rule["defaults"])]
        read = {name for condition in conditions for name in parse_expression(condition).names}
        for name in rule["params"].keys() - self._varying - read:
            if type(value := self.shapes[0].sizes[name]) is not int:
                rule["params"][name]["only"] = value

    def _add_default(self, rule: Rule, shape: Shape, params: dict[str, int]) -> None:
        """It is needed where the rule may pick it, and where nothing kept is valid."""
        sizes = shape.sizes | params
        lacks_default, is_served = rule["defaults"] and default_at(rule, sizes) is None, follow(rule, sizes)
        if (is_served and not lacks_default) or not holds(rule["when"], sizes):
            return
        usual = shape.untuned_job(self._among, params)
        own = [] if params or is_served else filter(self._may_be_given, shape.leaders(self._among))
        for job in filter(None, [usual, *map(shape.task.job, own)]):
            with suppress(CkError):  # the program may not take such a size
                if not skip_reason(job) and holds((option := self.option(job))["guard"], sizes):
                    rule["options"] += [option] * (option not in rule["options"])
                    if lacks_default and job is usual and (when := self._where_default(job, sizes)):
                        rule["defaults"].append({"when": when, "option": rule["options"].index(option)})
                    return

    def _probes(self) -> Iterator[tuple[Shape, dict[str, int]]]:
        """The shapes themselves, and then some with other sizes: ever less aligned, smaller and larger."""
        yield from ((shape, {}) for shape in self.shapes)
        kinds = {repr([shape.sizes[name] for name in self._seen]): shape for shape in self.shapes}
        for shape in [*kinds.values(), *self.shapes[:: 1 + len(self.shapes) // _PROBED_SHAPES]]:
            whole = {name: size for name, size in shape.task.problem.params.items() if type(size) is int and size > 0}
            for names in (*([name] for name in whole), whole):
                for times, plus in _PROBES:
                    yield shape, {name: max(int(whole[name] * times), 1) + plus for name in names}
