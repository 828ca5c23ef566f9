"""Makes and records the rule of a workload whose winners have met every shape."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

import numpy as np

from ckrepo.terminal import say
from ckrepo_modules.autotune.live.options import Options
from ckrepo_modules.autotune.live.shape import Shape
from ckrepo_modules.autotune.live.shapes import scopes_of
from ckrepo_modules.autotune.live.task import TuningRequest
from ckrepo_modules.autotune.strategy import Configuration
from ckrepo_modules.autotune.vectorised import Array
from ckrepo_modules.autotune.workload.fit import Defaults, Workload, mean_and_error
from ckrepo_modules.autotune.workload.forms import Vote
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.experiment.choices import ALL_VARIANTS
from ckrepo_modules.experiment.rules import DEFAULT, follow
from ckrepo_modules.experiment.storage.records import Rule
from ckrepo_modules.run.decisions import record_rule
from ckrepo_modules.run.guards import declared_sizes
from ckrepo_modules.run.tuned import Tuning


def make_rules(
    shapes: list[Shape], request: TuningRequest, keep: int | None, record: RunRecord, tuning: Tuning
) -> Iterator[dict[str, Any]]:
    """Yields what `autotune` reports of each."""
    scopes = scopes_of([shape.task for shape in shapes], tuning)
    for among in [ALL_VARIANTS] if ALL_VARIANTS in scopes else scopes:
        if not (options := Options(shapes, among, request.named)).candidates:
            say("no rule was made: no configuration that program.yaml lists worked and was tried on every shape")
            continue
        weights = {one: weight for one, weight in zip(shapes, request.weights, strict=True) if one in options.speeds}
        rule, kept = _fit(options, np.array(list(weights.values()), float), keep)
        points = [next(one.results[own] for one in weights if options.speeds[one].get(own)) for own in kept]
        for scope in scopes if among == ALL_VARIANTS else [among]:
            record_rule(record, tuning, scope, rule, points)
        yield _describe(rule, options, weights)


def _fit(options: Options, weights: Array, keep: int | None) -> tuple[Rule, list[Configuration]]:
    shapes, candidates, speeds = options.shapes, options.candidates, options.speeds
    losses = 1 / np.array([[own.get(one) or np.nan for one in candidates] for own in speeds.values()]) - 1
    untuned = 1 / np.array([(one and speeds[shape].get(one)) or np.nan for shape, one in options.untuned.items()]) - 1
    worst = 1 / np.array([min(filter(None, own.values())) for own in speeds.values()]) - 1
    usual, regions = list(filter(None, options.untuned.values())), options.default_regions()
    found = {one: at for at, shape in enumerate(shapes) for one in shape.finds if one not in usual}
    finders = np.array([found.get(one, -1) for one in candidates])
    defaults = Defaults(np.array(list(map(candidates.index, usual))), list(regions)) if regions else None
    spare = np.where(np.isnan(untuned), worst, untuned)
    workload = Workload([shape.sizes for shape in shapes], weights, losses, spare, defaults, options.waves())
    (columns, has_default, form), unseen = workload.make_rule(keep, finders)
    kept = [candidates[column] for column in columns]
    picks = np.array([*range(len(kept)), *[DEFAULT] * has_default])
    shortfall, (mean, error) = _shortfall(shapes, losses, finders), mean_and_error(unseen, weights)
    loss = {"mean": mean + shortfall, "error": error, "worst": float(unseen.max()) + shortfall}
    loss |= {} if np.isnan(untuned).any() else {"default": mean_and_error(untuned, weights)[0] + shortfall}
    rule: Rule = {
        "keep": keep,
        "params": declared_sizes(shapes[0].task.program, shapes[0].sizes),
        "when": options.where_known(),
        "options": [options.option(options.job(one)) for one in kept],
        "kept": len(kept),
        "defaults": [{"when": when, "option": kept.index(one)} for when, one in regions.items() if has_default],
        "branches": [
            {"when": when, "order": picks[np.lexsort([picks, scores])].tolist()}
            for when, scores in (() if isinstance(form, Vote) else form.branches())
        ],
        "neighbours": form.neighbours() if isinstance(form, Vote) else None,
        "shapes": len(shapes),
        "loss": loss if len(shapes) > 1 else {},
    }
    options.complete(rule)
    return rule, kept


def _shortfall(shapes: list[Shape], losses: Array, finders: Array) -> float:
    """How far the best that was found lies behind a shape's true best.

    A further search would gain about what each search gained over the finds of the others, on what is left untried.
    """
    searched = [at for at, shape in enumerate(shapes) if shape.was_searched]
    gains = [np.fmin.reduce(losses[at, finders != at], initial=np.inf) for at in searched]
    untried = fmean(max(1 - len(shape.points) / shape.task.space.size, 0) for shape in shapes)
    return untried * fmean([gain for gain in gains if gain < np.inf] or [0])


def _describe(rule: Rule, options: Options, weights: Mapping[Shape, float]) -> dict[str, Any]:
    rows = []
    for shape, weight in weights.items():
        option = follow(rule, shape.sizes)
        own = option and shape.task.space.find(option["variant"], option["tunables"])
        speed = own and options.speeds[shape].get(own)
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
        "device": options.shapes[0].task.executor.device.name,
        "objective": options.shapes[0].objective.expression,
        "keep": rule["keep"],
        "configurations": rule["options"][: rule["kept"]],
        "spares": rule["options"][rule["kept"] :],
        "defaults": rule["defaults"],
        "branches": rule["branches"],
        "axes": rule["neighbours"]["axes"] if rule["neighbours"] else [],
        "counts_waves": "waves" in (rule["neighbours"] or ()),
        "mean_loss": rule["loss"].get("mean"),
        "mean_loss_error": rule["loss"].get("error"),
        "worst_loss": rule["loss"].get("worst"),
        "default_loss": rule["loss"].get("default"),
        "shapes": rows,
    }
