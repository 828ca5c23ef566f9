"""What the flags and a plan ask for: problems, variants and tunables, as jobs."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ckrepo import CkError
from ckrepo.actions import OtherKeys, spell_flag
from ckrepo.errors import suggest
from ckrepo.request import advise_on_flag
from ckrepo.values import convert
from ckrepo_modules.common.expressions import evaluate
from ckrepo_modules.common.privacy import SECRET_NAME
from ckrepo_modules.dataset.source import Dataset
from ckrepo_modules.device.description import Device
from ckrepo_modules.experiment.choices import ALL_VARIANTS
from ckrepo_modules.program.defaults import default_job, usual_job
from ckrepo_modules.program.description.model import ENV_PREFIX, Job, Problem, Program, Variant
from ckrepo_modules.program.description.schema import Parameter, Plan, Scalar
from ckrepo_modules.program.description.values import MAX_POINTS, check_parameter, parameter_values, tunable_values
from ckrepo_modules.program.limits import can_ever_run, check_sizes, memory_objection, skip_reason, suits
from ckrepo_modules.program.runner import find_runner, taking_flags
from ckrepo_modules.run.datasets import Datasets
from ckrepo_modules.run.flags import ProgramFlags

WEIGHT = "weight"  # a key of a case, unless the program has a parameter of that name

Chooser = Callable[[Job, str], Job]  # from a default, and the variant or ALL_VARIANTS, to the job to run
Given = Mapping[str, Any]  # parameter or tunable -> what the user typed


@dataclass(frozen=True)
class Setting:
    """A problem, the tunables that were given with it, and how much it counts in a workload."""

    problem: Problem
    tunables: Given
    weight: float = 1


class Sweep:
    """Making one checks every name and value, before any device is opened."""

    def __init__(
        self, program: Program, flags: ProgramFlags, given: Given, *, plan: str | Plan | None = None, seed: int = 0
    ) -> None:
        if isinstance(plan, str) and plan not in program.plans and plan.lower().endswith(".json"):
            from ckrepo_modules.ck.plans import read_ck_plan

            plan = Plan(**read_ck_plan(Path(plan), program.spec.ck_keys, MAX_POINTS))
        self.program = program = taking_flags(program, given)
        if isinstance(plan, str) and plan not in program.plans:
            raise CkError(f"program {program.name!r} has no plan {plan!r}{suggest(plan, program.plans)}")
        self.plan = program.plans[plan] if isinstance(plan, str) else plan or Plan()
        self.variant_names: list[str] = flags.variant or convert(
            self.plan.variant or [], list[str], "the plan's variant"
        )
        self.variants = [program.variant(name) for name in dict.fromkeys(self.variant_names) if name != "all"]
        if not self.variants or "all" in self.variant_names:
            self.variants = list(program.variants.values())
        self.tunables = {name for variant in self.variants for name in variant.tune}
        self._points = 0
        planned = convert(self.plan.dataset or [], list[str], "the plan's dataset")
        self._datasets = Datasets(program, self.variants[: None if self.variant_names else 1], flags, planned)
        datasets = self._datasets.chosen
        settings = [self.plan.params | case | dict(given) for case in self._plan_cases()]
        weights = [1 if WEIGHT in {*program.params, *self.tunables} else _take_weight(one, given) for one in settings]
        self._check_names({name for setting in settings for name in setting}, given, datasets)
        self.swept = {name for setting in settings for name in setting} & self.tunables
        cases: dict[object, Setting] = {}
        for dataset, (setting, weight) in itertools.product(datasets, zip(settings, weights, strict=True)):
            tunables = {name: value for name, value in setting.items() if name in self.tunables}
            for params in self._problems(setting, dataset, self._count_tunings(tunables)):
                problem = Problem(params, dataset, seed)
                key = problem.key, str(tunables)  # a flag can override what set cases apart
                cases[key] = Setting(problem, tunables, weight + (cases[key].weight if key in cases else 0))
        self.cases = list(cases.values())

    @property
    def leaves_the_choice(self) -> bool:
        """Whether it names neither a variant nor a tunable."""
        return not (self.variant_names or self.swept)

    def _plan_cases(self) -> list[dict[str, Any]]:
        cases: Any = evaluate(self.plan.cases, {}) if isinstance(self.plan.cases, str) else self.plan.cases
        if cases is not None and not (
            isinstance(cases, list) and cases and all(isinstance(case, dict) for case in cases)
        ):
            raise CkError("a plan's 'cases' must give a list of {parameter: value}")
        return cases or [{}]

    def _check_names(self, names: set[str], given: Given, datasets: list[Dataset | None]) -> None:
        known = settable_names(self.program, self.variants, datasets, names)
        if "choices_order" in names - known:
            raise CkError("CK's autotuning input is a plan here: give its file as `run --plan=FILE.json`")
        for name in sorted(names - known):
            if owners := [variant.name for variant in self.program.variants.values() if name in variant.tune]:
                if name in given:
                    raise CkError(
                        f"{spell_flag(name)} tunes {', '.join(owners)}, which is not among the variants to run"
                    )
            else:
                flags = [spell_flag(one) for one in (*known, *(given.flags if isinstance(given, OtherKeys) else ()))]
                advice = advise_on_flag(spell_flag(name), flags, "program", otherwise=suggest(name, known))
                raise CkError(f"program {self.program.name!r} has no parameter {name!r}{advice}")

    def _count_tunings(self, tunables: Given) -> int:
        counts = [math.prod(map(len, self._values(variant, tunables).values())) for variant in self.variants]
        return sum(counts) if self.variant_names else max(counts)

    def _values(self, variant: Variant, tunables: Given) -> dict[str, list[Scalar]]:
        return {
            name: tunable_values(name, tunables[name], listed)
            for name, listed in variant.tune.items()
            if name in tunables
        }

    def _problems(self, setting: Given, dataset: Dataset | None, tunings: int) -> Iterator[dict[str, Scalar]]:
        defaults, choices = (dataset.params, dataset.choices) if dataset else ({}, {})
        own = {name: Parameter(default=value, choices=choices.get(name)) for name, value in defaults.items()}
        own |= {name: Parameter(default="") for name in sorted(_variables(self.variants, setting))}
        declared = self.program.params | {name: item for name, item in own.items() if name not in self.program.params}
        examples = with_defaults(declared, {})
        values = {
            name: parameter_values(name, setting[name], declared[name], examples[name])
            for name in declared
            if name in setting
        }
        self._points += math.prod(map(len, values.values())) * tunings
        if self._points > MAX_POINTS:
            raise CkError(f"this sweep has more than {MAX_POINTS:,} points; narrow it, or let autotune search it")
        for combination in itertools.product(*values.values()):
            yield with_defaults(declared, dict(zip(values, combination, strict=True)))

    def jobs(self, case: Setting, device: Device, tuned: Chooser) -> list[Job]:
        first = self.variants[0]
        check_sizes(
            Job(self.program, first, case.problem, {name: listed[0] for name, listed in first.tune.items()}, device)
        )
        readers = self._datasets.readers_of(case.problem.dataset, self.variants)
        if self.variant_names:
            named = [one for one in readers if one.name in self.variant_names or can_ever_run(one, device)]
            groups = [self._variant_jobs(variant, case, device) for variant in named or readers]
            jobs = [[tuned(group[0], group[0].variant.name)] if _is_free(group[0], case) else group for group in groups]
            return [job for group in jobs for job in group]
        if not case.tunables and (usual := usual_job(self.program, case.problem, device)) and usual.variant in readers:
            return [tuned(usual, ALL_VARIANTS)]
        having = self._datasets.readers_of(case.problem.dataset, self.variants_with(case.tunables))
        rivals = [variant for variant in having if not variant.baseline] or having
        groups = [self._variant_jobs(variant, case, device) for variant in rivals]
        fitting = [group for group in groups if any(suits(job) and not skip_reason(job) for job in group)]
        runnable = [group for group in groups if not all(map(skip_reason, group))]
        possible = [group for group in groups if can_ever_run(group[0].variant, device)]
        group = (fitting or runnable or possible or groups)[0]
        return group if case.tunables else [tuned(group[0], group[0].variant.name)]

    def variants_with(self, tunables: Given) -> list[Variant]:
        """Those that were named, and of the others those that have all these tunables."""
        having = [one for one in self.variants if one.name in self.variant_names or tunables.keys() <= one.tune.keys()]
        if not having:
            raise CkError(f"no single variant has all of {', '.join(tunables)}; choose with --variant")
        return having

    def _variant_jobs(self, variant: Variant, case: Setting, device: Device) -> list[Job]:
        values = self._values(variant, case.tunables)
        tunings = (dict(zip(values, combination, strict=True)) for combination in itertools.product(*values.values()))
        return [default_job(self.program, variant, case.problem, device, tuning) for tuning in tunings]


def settable_names(
    program: Program, variants: list[Variant], datasets: list[Dataset | None], wanted: Iterable[str]
) -> set[str]:
    """The parameters and tunables, and the environment variables among the `wanted` names."""
    tunables = (name for variant in variants for name in variant.tune)
    of_datasets = (name for dataset in datasets if dataset for name in dataset.params)
    return {*program.params, *tunables, *of_datasets, *_variables(variants, wanted)}


def _variables(variants: list[Variant], names: Iterable[str]) -> set[str]:
    """`--env.X` is a parameter of any command."""
    has_command = any(find_runner(variant.runner).runs_commands for variant in variants)
    variables = {name for name in names if has_command and re.fullmatch(rf"{re.escape(ENV_PREFIX)}\w+", name)}
    if secrets := [name for name in variables if re.fullmatch(SECRET_NAME, name.removeprefix(ENV_PREFIX))]:
        raise CkError(
            f"--{secrets[0]} would be recorded with each point; pass a secret as an environment variable instead"
        )
    return variables


def _take_weight(setting: dict[str, Any], given: Given) -> float:
    weight = 1 if WEIGHT in given else setting.pop(WEIGHT, 1)
    if not (isinstance(weight, int | float) and 0 < weight < 1e100):
        raise CkError(f"a case's weight must be a number above 0, not {weight!r}")
    return weight


def _is_free(job: Job, case: Setting) -> bool:
    return bool(job.tuning) and not case.tunables.keys() & job.tuning.keys()


def with_defaults(declared: Mapping[str, Parameter], given: Mapping[str, Scalar]) -> dict[str, Scalar]:
    params: dict[str, Scalar] = {}
    for name, parameter in declared.items():
        if name in given:
            params[name] = given[name]
        else:
            params[name] = evaluate(parameter.like, params) if parameter.like else parameter.default  # type: ignore[assignment]
            check_parameter(name, params[name], parameter)
    return params


def check_some_fit(jobs: list[Job]) -> None:
    """A size beyond the device is one skipped point of a sweep, but an error if nothing is left to run."""
    reason = None
    for job in jobs:
        if not (reason := memory_objection(job, job.program.arrays)):
            return
    if reason:
        raise CkError(f"too large: {reason}")
