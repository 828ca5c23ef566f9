"""What is to be tuned: a program's space for one problem on one device."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ckrepo import CkError
from ckrepo.actions import OtherKeys
from ckrepo_modules.autotune.constraints import ConstrainedGrid
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.autotune.live.profiles import CPU, GPU, TimingProfile
from ckrepo_modules.autotune.space import Configuration, Space
from ckrepo_modules.autotune.t1 import T1Space, read_t1
from ckrepo_modules.device.description import HOST
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.description.model import Job, Problem, Program, Variant
from ckrepo_modules.program.description.schema import Plan
from ckrepo_modules.program.description.values import tunable_values
from ckrepo_modules.program.limits import can_ever_run, check_sizes, suits
from ckrepo_modules.program.runner import find_runner, taking_flags
from ckrepo_modules.run.flags import ProgramFlags
from ckrepo_modules.run.sweep import Sweep, check_some_fit


@dataclass(frozen=True)
class Task:
    """`defaults` are the variants' valid default configurations; the first is what an untuned `run` takes."""

    program: Program
    problem: Problem
    executor: Executor
    space: Space
    defaults: list[Configuration]

    def job(self, configuration: Configuration) -> Job:
        variant = self.program.variants[configuration.variant]
        return Job(self.program, variant, self.problem, self.space.params(configuration), self.executor.device)

    @property
    def variants(self) -> list[Variant]:
        return [self.program.variants[name] for name in self.space.grids]

    @cached_property
    def profile(self) -> TimingProfile:
        """A GPU's, if every timing is one: they are steady, and work on the host does not disturb them."""
        on_host = any(find_runner(one.runner).backend_on(self.executor.device) == HOST for one in self.variants)
        return CPU if on_host or self.executor.device.type == "cpu" else GPU

    @property
    def setting(self) -> dict[str, Any]:
        """The columns that tell this task's points from others of the program."""
        dataset = self.problem.dataset.name if self.problem.dataset else ""
        return {"device": self.executor.device.name, "dataset": dataset, **self.problem.params}


class TuningRequest:
    """What the flags and a T1 file ask for. Making one checks every name and value, before any device is opened."""

    def __init__(
        self, program: Program, flags: ProgramFlags, search: SearchFlags, params: OtherKeys, plan: Plan | str | None
    ) -> None:
        self._t1 = read_t1(search.space) if search.space else T1Space({}, [])
        program = taking_flags(program, params)
        bare = Sweep(program, flags, {}, plan=plan if isinstance(plan, str) else None)
        self.program, self.named, tunables = program, bare.variant_names, bare.tunables
        # A T1 file also holds constants for its conditions alone.
        from_file = {
            name: values
            for name, values in self._t1.tunables.items()
            if len(values) != 1 or name in tunables or name in program.params
        }
        given = {name: value for name, value in bare.plan.params.items() if name in tunables} | from_file | dict(params)
        sweep = Sweep(
            program,
            flags,
            OtherKeys({name: value for name, value in given.items() if name not in tunables}, params.flags),
            plan=plan,
        )
        cases = {case.problem.key: case for case in sweep.cases}  # a plan's cases may differ only in tunables
        self.problems, self.weights = [case.problem for case in cases.values()], [one.weight for one in cases.values()]
        narrowed = {name: value for name, value in given.items() if name in tunables}
        self._variants = sweep.variants_with(narrowed)
        self._values = {
            variant.name: {
                name: tunable_values(name, narrowed[name], listed) if name in narrowed else listed
                for name, listed in variant.tune.items()
            }
            for variant in self._variants
        }

    def task(self, problem: Problem, executor: Executor) -> Task:
        problem = executor.with_facts(self.program, problem)
        jobs = self._chosen([self._default(variant, problem, executor) for variant in self._variants])
        check_sizes(jobs[0])
        check_some_fit(jobs)
        constants = {name: values[0] for name, values in self._t1.tunables.items()}
        fixed = constants | {"device": executor.device.facts, "dataset": problem.facts} | problem.params
        grids = {}
        for variant in (job.variant for job in jobs):
            rules = [*map(str, variant.constraints), *self._t1.constraints]
            grids[variant.name] = ConstrainedGrid(
                self._values[variant.name], rules, fixed, variant.derived, variant.meaning
            )
        space = Space(grids)
        defaults = [found for job in jobs if (found := space.find(job.variant.name, job.tuning))]
        return Task(self.program, problem, executor, space, defaults)

    def _default(self, variant: Variant, problem: Problem, executor: Executor) -> Job:
        """The variant's default, moved into the values that were asked for."""
        usual = default_job(self.program, variant, problem, executor.device).tuning
        moved = {name: values[0] for name, values in self._values[variant.name].items() if usual[name] not in values}
        return default_job(self.program, variant, problem, executor.device, moved)

    def _chosen(self, jobs: list[Job]) -> list[Job]:
        """The named variants; with `all` the device's others too, less the baseline; with no name those that suit."""
        named = [job for job in jobs if job.variant.name in self.named]
        possible = [job for job in jobs if can_ever_run(job.variant, job.device)]
        for job in named or ([] if possible else jobs):
            if job not in possible:
                needs = " and ".join(map(str, job.variant.requires)) or "another backend"
                raise CkError(f"{job.device.name} cannot run the variant {job.variant.name}, which requires {needs}")
        rivals = [job for job in possible if not job.variant.baseline] or possible
        if "all" in self.named:
            return list(dict.fromkeys(named + rivals))
        return named or list(filter(suits, rivals)) or rivals
