"""Makes and records the rule of a workload whose winners have met every shape."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ckrepo import CkError
from ckrepo.terminal import say
from ckrepo_modules.autotune.live.shapes import Shape, scopes_of
from ckrepo_modules.autotune.live.task import TuningRequest
from ckrepo_modules.autotune.strategy import Configuration
from ckrepo_modules.autotune.workload.features import is_number
from ckrepo_modules.autotune.workload.fit import Workload
from ckrepo_modules.autotune.workload.forms import Tree
from ckrepo_modules.common.expressions import parse_expression
from ckrepo_modules.common.point import is_failure
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.experiment.choices import ALL_VARIANTS
from ckrepo_modules.experiment.rules import follow, holds, is_at, is_name
from ckrepo_modules.experiment.storage.records import Option, Rule
from ckrepo_modules.program.defaults import default_job, usual_job
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.limits import skip_reason, suits
from ckrepo_modules.run.decisions import record_rule
from ckrepo_modules.run.guards import all_of, declared_sizes, guard_of, option_of, sizes_of
from ckrepo_modules.run.tuned import Tuning

_PROBED_SHAPES = 4
_PROBES = [(1, 2**power) for power in range(10, -1, -1)] + [(2.0**power, 0) for power in range(-12, 13)]  # times, plus


def make_rules(
    shapes: list[Shape], request: TuningRequest, keep: int | None, record: RunRecord, tuning: Tuning
) -> Iterator[dict[str, Any]]:
    """Yields what `autotune` reports of each."""
    scopes = scopes_of(shapes, tuning)
    for among in [ALL_VARIANTS] if ALL_VARIANTS in scopes else scopes:
        weights = {one: weight for one, weight in zip(shapes, request.weights, strict=True) if one.leaders(among)}
        maker = _Maker(list(weights), np.array(list(weights.values()), float), among, request.named)
        if not maker.candidates:
            say("no rule is made, as no configuration that program.yaml lists has worked and met every shape")
            continue
        rule, kept = maker.rule(keep)
        points = [next(one.results[own] for one in weights if one.speeds().get(own)) for own in kept]
        for scope in scopes if among == ALL_VARIANTS else [among]:
            record_rule(record, tuning, scope, rule, points)
        yield maker.describe(rule)


class _Maker:
    def __init__(self, shapes: list[Shape], weights: Any, among: str, named: Sequence[str]) -> None:
        self._shapes, self._weights, self._among, self._named = shapes, weights, among, named
        self._sizes = [sizes_of(shape.task.problem) for shape in shapes]
        self._results, self._speeds = [one.results for one in shapes], [one.speeds() for one in shapes]
        names = dict.fromkeys(name for sizes in self._sizes for name in sizes)
        values = {name: list(dict.fromkeys(sizes.get(name) for sizes in self._sizes)) for name in names}
        # A rule says nothing of a text or a switch that it has not seen.
        self._seen = {name: own for name, own in values.items() if None not in own and not all(map(is_number, own))}
        self._varying = {name for name, own in values.items() if len(own) > 1}
        self._free = [name for name in values if name not in self._seen or name in self._varying]
        tried = dict.fromkeys(one for own in self._speeds for one, speed in own.items() if speed)
        complete = [one for one in tried if self._may_be_given(one) and self._has_met_all(one)]
        self.candidates = [one for one in complete if not self._is_faulty(one)] or complete

    def _job(self, configuration: Configuration) -> Job:
        return next(shape.task.job(configuration) for shape in self._shapes if configuration in shape.points)

    def _may_be_given(self, configuration: Configuration) -> bool:
        job = self._job(configuration)
        competes = job.variant.name == self._among or not (self._among or job.variant.baseline)
        return competes and all(value in job.variant.tune[name] for name, value in job.tuning.items())

    def _has_met_all(self, configuration: Configuration) -> bool:
        return all(configuration in one.points or configuration not in one.task.space for one in self._shapes)

    def _is_faulty(self, configuration: Configuration) -> bool:
        """What is wrong at one shape may be wrong at any that was not tried. Being too slow is no such fault."""
        statuses = (own[configuration]["status"] for own in self._results if configuration in own)
        return any(is_failure(status) and status != "timeout" for status in statuses)

    def _option(self, job: Job) -> Option:
        """Its guard also rules out each shape at which it did not work."""
        name = job.variant.name
        suited = not self._among and name not in self._named and suits(job)
        failures = (
            f"not ({is_at(self._telling(sizes))})"
            for shape, sizes, speeds in zip(self._shapes, self._sizes, self._speeds, strict=True)
            if (own := shape.task.space.find(name, job.tuning)) and speeds.get(own) == 0
        )
        return option_of(job, all_of([guard_of(job, self._free, suited=suited), *failures]))

    def _telling(self, sizes: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in sizes.items() if name in self._varying or type(value) is int}

    def rule(self, keep: int | None) -> tuple[Rule, list[Configuration]]:
        speeds = np.array([[own.get(one) or np.nan for one in self.candidates] for own in self._speeds])
        spare = [own.get(one.task.defaults[0]) if one.task.defaults else 0 for one, own in self._each(self._speeds)]
        spare = [speed or min(filter(None, own.values())) for speed, own in zip(spare, self._speeds, strict=True)]
        workload = Workload(self._sizes, self._weights, 1 / speeds - 1, 1 / np.array(spare) - 1)
        columns, form = workload.fit(keep)
        kept, unseen = [self.candidates[column] for column in columns], workload.cross_validated(keep)
        loss = {"mean": float(np.average(unseen, weights=self._weights)), "worst": float(unseen.max())}
        params = declared_sizes(self._shapes[0].task.program, self._sizes[0])
        options = [self._option(self._job(one)) for one in kept]
        read = {name for option in options for name in parse_expression(option["guard"]).names}
        for name in params.keys() - self._varying - read:
            if type(value := self._sizes[0][name]) is not int:
                params[name]["only"] = value
        rule: Rule = {
            "keep": keep,
            "params": params,
            "when": all_of(f"{name} in {values!r}" for name, values in self._seen.items() if is_name(name)),
            "options": options,
            "kept": len(kept),
            "branches": list(form.branches()) if isinstance(form, Tree) else [],
            "neighbours": None if isinstance(form, Tree) else form.neighbours(),
            "shapes": len(self._shapes),
            "loss": loss if len(self._shapes) > 1 else {},
        }
        self._add_spares(rule)
        return rule, kept

    def _each(self, own: Sequence[Any]) -> Iterator[tuple[Shape, Any]]:
        return zip(self._shapes, own, strict=True)

    def _add_spares(self, rule: Rule) -> None:
        """Where nothing kept is valid the default runs, and an exported function has to know it."""
        for shape, sizes, params in self._probes():
            if not follow(rule, sizes | params) and holds(rule["when"], sizes):
                task = shape.task
                problem = replace(task.problem, params=task.problem.params | params)
                with suppress(CkError):  # the program may not take such a size
                    usual = (
                        default_job(task.program, task.program.variants[self._among], problem, task.executor.device)
                        if self._among
                        else usual_job(task.program, problem, task.executor.device)
                    )
                    own = [] if params else filter(self._may_be_given, shape.leaders(self._among))
                    for job in (usual, *map(task.job, own)):
                        if (
                            job
                            and not skip_reason(job)
                            and holds((spare := self._option(job))["guard"], sizes | params)
                        ):
                            rule["options"].append(spare)
                            break

    def _probes(self) -> Iterator[tuple[Shape, dict[str, Any], dict[str, int]]]:
        """The shapes themselves, and then some with other sizes: ever less aligned, smaller and larger."""
        yield from ((shape, sizes, {}) for shape, sizes in self._each(self._sizes))
        shapes = list(self._each(self._sizes))
        kinds = {repr([sizes[name] for name in self._seen]): (shape, sizes) for shape, sizes in shapes}
        for shape, sizes in [*kinds.values(), *shapes[:: 1 + len(shapes) // _PROBED_SHAPES]]:
            whole = {name: size for name, size in shape.task.problem.params.items() if type(size) is int and size > 0}
            for names in (*([name] for name in whole), whole):
                for times, plus in _PROBES:
                    yield shape, sizes, {name: max(int(whole[name] * times), 1) + plus for name in names}

    def describe(self, rule: Rule) -> dict[str, Any]:
        rows = []
        for (shape, sizes), speeds, weight in zip(self._each(self._sizes), self._speeds, self._weights, strict=True):
            option = follow(rule, sizes)
            own = option and shape.task.space.find(option["variant"], option["tunables"])
            speed = own and speeds.get(own)
            rows.append(
                {
                    "problem": {name: value for name, value in shape.task.setting.items() if name != "device"},
                    "weight": float(weight),
                    "value": shape.best and shape.objective.value(shape.best),
                    "configuration": rule["options"].index(option) if option else None,
                    "loss": 1 / speed - 1 if speed else None,
                }
            )
        return {
            "device": self._shapes[0].task.executor.device.name,
            "objective": self._shapes[0].objective.expression,
            "keep": rule["keep"],
            "configurations": rule["options"][: rule["kept"]],
            "spares": rule["options"][rule["kept"] :],
            "branches": rule["branches"],
            "axes": rule["neighbours"]["axes"] if rule["neighbours"] else [],
            "mean_loss": rule["loss"].get("mean"),
            "worst_loss": rule["loss"].get("worst"),
            "shapes": rows,
        }
