"""Makes and records the rule of a workload whose winners have met every shape."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

import numpy as np

from ckrepo import CkError
from ckrepo.terminal import say
from ckrepo_modules.autotune.live.shapes import Shape, scopes_of
from ckrepo_modules.autotune.live.task import TuningRequest
from ckrepo_modules.autotune.strategy import Configuration
from ckrepo_modules.autotune.vectorised import Array
from ckrepo_modules.autotune.workload.features import is_number
from ckrepo_modules.autotune.workload.fit import Defaults, Workload, mean_and_error
from ckrepo_modules.autotune.workload.forms import Vote
from ckrepo_modules.common.expressions import parse_expression
from ckrepo_modules.common.point import is_failure
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.experiment.choices import ALL_VARIANTS
from ckrepo_modules.experiment.rules import DEFAULT, Sizes, default_at, follow, holds, is_at, is_name
from ckrepo_modules.experiment.storage.records import Option, Rule
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.limits import skip_reason, suits
from ckrepo_modules.run.decisions import record_rule
from ckrepo_modules.run.guards import all_of, declared_sizes, guard_of, option_of, sizes_of, where_default
from ckrepo_modules.run.tuned import Tuning

_PROBED_SHAPES = 4
_PROBES = [(1, 2**power) for power in range(10, -1, -1)] + [(2.0**power, 0) for power in range(-12, 13)]  # times, plus


def make_rules(
    shapes: list[Shape], request: TuningRequest, keep: int | None, record: RunRecord, tuning: Tuning
) -> Iterator[dict[str, Any]]:
    """Yields what `autotune` reports of each."""
    scopes = scopes_of(shapes)
    for among in [ALL_VARIANTS] if ALL_VARIANTS in scopes else scopes:
        weights = {one: weight for one, weight in zip(shapes, request.weights, strict=True) if one.leaders(among)}
        maker = _Maker(list(weights), np.array(list(weights.values()), float), among, request.named)
        if not maker.candidates:
            say("no rule was made: no configuration that program.yaml lists worked and was tried on every shape")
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
        self._untuned = [shape.untuned(among) for shape in shapes]
        self._untuned_speeds = [
            own.get(one, 0) if one else 0 for one, own in zip(self._untuned, self._speeds, strict=True)
        ]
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
        losses = 1 / np.array([[own.get(one) or np.nan for one in self.candidates] for own in self._speeds]) - 1
        spare = [
            one or min(filter(None, own.values())) for one, own in zip(self._untuned_speeds, self._speeds, strict=True)
        ]
        regions, finders = self._regions(), self._finders()
        defaults = (
            Defaults(np.array([self.candidates.index(one) for one in self._untuned if one]), list(regions))
            if regions
            else None
        )
        workload = Workload(self._sizes, self._weights, losses, 1 / np.array(spare) - 1, defaults)
        (columns, has_default, form), unseen = workload.make_rule(keep, finders)
        kept = [self.candidates[column] for column in columns]
        picks = np.array([*range(len(kept)), *[DEFAULT] * has_default])
        rule: Rule = {
            "keep": keep,
            "params": declared_sizes(self._shapes[0].task.program, self._sizes[0]),
            "when": all_of(f"{name} in {values!r}" for name, values in self._seen.items() if is_name(name)),
            "options": [self._option(self._job(one)) for one in kept],
            "kept": len(kept),
            "defaults": [{"when": when, "option": kept.index(one)} for when, one in regions.items() if has_default],
            "branches": [
                {"when": when, "order": picks[np.lexsort([picks, scores])].tolist()}
                for when, scores in (() if isinstance(form, Vote) else form.branches())
            ],
            "neighbours": form.neighbours() if isinstance(form, Vote) else None,
            "shapes": len(self._shapes),
            "loss": self._expected_loss(unseen, self._shortfall(losses, finders)) if len(self._shapes) > 1 else {},
        }
        self._cover_other_sizes(rule)
        conditions = [*(one["guard"] for one in rule["options"]), *(one["when"] for one in rule["defaults"])]
        read = {name for condition in conditions for name in parse_expression(condition).names}
        for name in rule["params"].keys() - self._varying - read:
            if type(value := self._sizes[0][name]) is not int:
                rule["params"][name]["only"] = value
        return rule, kept

    def _regions(self) -> dict[str, Configuration]:
        """Where each configuration is the default. Empty unless a rule could give the default at every shape."""
        regions: dict[str, Configuration] = {}
        for (shape, sizes), one in zip(self._each(self._sizes), self._untuned, strict=True):
            if not one or one not in self.candidates:
                return {}
            if not any(own == one and holds(when, sizes) for when, own in regions.items()):
                if not (when := self._where_default(shape.task.job(one), sizes)):
                    return {}
                regions[when] = one
        return regions

    def _where_default(self, job: Job, sizes: Sizes) -> str | None:
        with suppress(CkError, RecursionError):  # the condition may be too long to state
            return when if holds(when := where_default(job, self._free, self._among), sizes) else None
        return None

    def _finders(self) -> Array:
        """For each candidate, the shape whose search found it. A default needs no search."""
        found = {one: at for at, shape in enumerate(self._shapes) for one in shape.finds if one not in self._untuned}
        return np.array([found.get(one, -1) for one in self.candidates])

    def _shortfall(self, losses: Array, finders: Array) -> float:
        """How far the best that was found lies behind a shape's true best.

        A further search would gain about what each search gained over the finds of the others, on what is left untried.
        """
        searched = [at for at, shape in enumerate(self._shapes) if shape.was_searched]
        gains = [np.fmin.reduce(losses[at, finders != at], initial=np.inf) for at in searched]
        untried = fmean(max(1 - len(shape.points) / shape.task.space.size, 0) for shape in self._shapes)
        return untried * fmean([gain for gain in gains if gain < np.inf] or [0])

    def _expected_loss(self, unseen: Array, shortfall: float) -> dict[str, float]:
        mean, error = mean_and_error(unseen, self._weights)
        loss = {"mean": mean + shortfall, "error": error, "worst": float(unseen.max()) + shortfall}
        if all(self._untuned_speeds):
            loss["default"] = mean_and_error(1 / np.array(self._untuned_speeds) - 1, self._weights)[0] + shortfall
        return loss

    def _each(self, own: Sequence[Any]) -> Iterator[tuple[Shape, Any]]:
        return zip(self._shapes, own, strict=True)

    def _cover_other_sizes(self, rule: Rule) -> None:
        """An exported function has to know the defaults: where the rule picks them, and where nothing kept is valid."""
        for shape, tuned, params in self._probes():
            sizes, task = tuned | params, shape.task
            lacks_default = rule["defaults"] and default_at(rule, sizes) is None
            if not (holds(rule["when"], sizes) and (lacks_default or not follow(rule, sizes))):
                continue
            usual = shape.untuned_job(self._among, params)
            own = [] if params or follow(rule, sizes) else filter(self._may_be_given, shape.leaders(self._among))
            for job in filter(None, [usual, *map(task.job, own)]):
                with suppress(CkError):  # the program may not take such a size
                    if not skip_reason(job) and holds((spare := self._option(job))["guard"], sizes):
                        rule["options"] += [spare] * (spare not in rule["options"])
                        if lacks_default and job is usual and (when := self._where_default(job, sizes)):
                            rule["defaults"].append({"when": when, "option": rule["options"].index(spare)})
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
            "defaults": rule["defaults"],
            "branches": rule["branches"],
            "axes": rule["neighbours"]["axes"] if rule["neighbours"] else [],
            "mean_loss": rule["loss"].get("mean"),
            "mean_loss_error": rule["loss"].get("error"),
            "worst_loss": rule["loss"].get("worst"),
            "default_loss": rule["loss"].get("default"),
            "shapes": rows,
        }
