"""The best recorded configuration for a job's device and source."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ckrepo import CkError, Entry
from ckrepo.errors import suggest
from ckrepo_modules.common.finals import aim_of, outranked
from ckrepo_modules.common.point import Point, more_is_better
from ckrepo_modules.device.description import Device, model_of
from ckrepo_modules.experiment.search import find_points
from ckrepo_modules.program.description.model import Job, Program, Variant, default_job
from ckrepo_modules.program.description.schema import Scalar
from ckrepo_modules.program.limits import skip_reason

_NARROW = 0.05

Chooser = Callable[[list[Job]], Job | None]
_Problem = tuple[str, tuple[tuple[str, Any], ...]]  # a dataset, and parameters
_Found = tuple[Entry, Point]


def _allowed_tuning(variant: Variant, params: Mapping[str, Any]) -> dict[str, Scalar] | None:
    """A record's tunables, if `program.yaml` lists each value: they reach a compiler, and may be a stranger's."""
    if all(params.get(name) in listed for name, listed in variant.tune.items()):
        return {name: listed[listed.index(params[name])] for name, listed in variant.tune.items()}
    return None


class TunedConfigurations:
    """Those that were recorded for `program`. `origins` says, for each job that `choose` gave, where it came from."""

    def __init__(self, program: Program, device: Device, objective: str = "time_ms", *, ignored: bool = False) -> None:
        self.program, self.device, self.objective, self.ignored = program, device, objective, ignored
        self.origins: dict[Job, str] = {}
        self.passed_over: list[str] = []  # why a default ran although there has been a search

    @cached_property
    def _found(self) -> list[_Found]:
        """The points of this source or this name. A new driver seldom changes which configuration is best."""
        sources = {variant.source_hash for variant in self.program.variants.values()}
        return [
            (entry, point)
            for entry, point in find_points(source_hashes=sources, program=self.program.name)
            if model_of(point["provenance"].get("device", {}))[:-1] == self.device.model[:-1]
        ]

    @cached_property
    def _by_problem(self) -> dict[_Problem, list[_Found]]:
        """The newest point of each configuration, so that a later failure withdraws an earlier success."""
        variants = self.program.variants
        newest: dict[_Problem, dict[str, _Found]] = defaultdict(dict)
        for entry, point in sorted(self._found, key=lambda item: item[1].get("timestamp", "")):
            variant, provenance = variants.get(point["variant"]), point["provenance"]
            if variant and provenance.get("source_hash") == variant.source_hash:
                params = sorted((name, value) for name, value in point["params"].items() if name not in variant.tune)
                if all(isinstance(value, Scalar) for _, value in params):
                    configuration = str((variant.name, sorted(point["params"].items())))
                    newest[point.get("dataset", ""), tuple(params)][configuration] = entry, point
        by_problem = {problem: list(points.values()) for problem, points in newest.items()}
        metrics = {name for points in by_problem.values() for _, point in points for name in point["metrics"]}
        if metrics and self.objective not in {*metrics, "time_ms"}:
            raise CkError(f"no recorded point has the metric {self.objective!r}{suggest(self.objective, metrics)}")
        return by_problem

    def choose(self, defaults: list[Job]) -> Job | None:
        """The best configuration of these variants at the nearest recorded problem where one is valid.

        The first of `defaults` is what runs otherwise.
        """
        if self.ignored:
            return None
        problem, names = defaults[0].problem, {job.variant.name for job in defaults}
        dataset = problem.dataset.name if problem.dataset else ""
        distances = {key: _distance(problem.params, dict(key[1])) for key in self._by_problem if key[0] == dataset}
        for key in sorted((key for key in distances if distances[key] < math.inf), key=distances.__getitem__):
            try:
                there = _default_at(defaults[0], dict(key[1]))
            except CkError:
                continue
            # A default that changes with the size marks another regime, of which the record says nothing.
            if there.tuning != defaults[0].tuning:
                continue
            if not _was_challenged(there, [point for _, point in self._by_problem[key] if point["variant"] in names]):
                continue
            ranked = self._ranked(self._by_problem[key], defaults)
            if there.variant.defaults and there.problem.params != problem.params and self._nearly_best(there, ranked):
                return None
            for entry, point in ranked:
                variant = self.program.variants[point["variant"]]
                tuning = _allowed_tuning(variant, point["params"])
                job = None if tuning is None else replace(defaults[0], variant=variant, tuning=tuning)
                if job and not skip_reason(job):
                    sizes = " ".join(f"{name}={value}" for name, value in key[1])
                    self.origins[job] = f"{entry.cid}, measured at {sizes}" if sizes else entry.cid
                    return job
        self.passed_over += self._unused_searches(defaults)
        return None

    @cached_property
    def _searches(self) -> set[tuple[str, str | None]]:
        """Each variant that `autotune` has searched, with the source that it had."""
        return {
            (point["variant"], point["provenance"].get("source_hash"))
            for _, point in self._found
            if point["provenance"].get("action") == "autotune"
        }

    def _unused_searches(self, defaults: list[Job]) -> list[str]:
        sources = {job.variant.name: job.variant.source_hash for job in defaults if job.variant.tune}
        searched = {(name, source == sources[name]) for name, source in self._searches if name in sources}
        default, current = defaults[0].variant.name, sorted(name for name, is_current in searched if is_current)
        if current and default not in current:
            return [
                f"{', '.join(current)} was tuned without meeting {default}; `autotune` with no --variant compares them"
            ]
        if searched and not current:
            return [
                f"{default} ran untuned, as the source has changed since `autotune`; a new search starts from the old"
            ]
        return []

    def _nearly_best(self, job: Job, ranked: list[_Found]) -> bool:
        """A narrow win over the default is no reason to leave, at another size, one that was chosen for it."""
        return any(
            math.isclose(point["metrics"][self.objective], ranked[0][1]["metrics"][self.objective], rel_tol=_NARROW)
            for _, point in ranked
            if (point["variant"], point["params"]) == (job.variant.name, job.params)
        )

    def _ranked(self, found: list[_Found], defaults: list[Job]) -> list[_Found]:
        names = [job.variant.name for job in defaults]
        usable = [
            (entry, point)
            for entry, point in found
            if point["variant"] in names
            and point["status"] == "ok"
            and point.get("verified")
            and math.isfinite(point["metrics"].get(self.objective, math.nan))
        ]
        sign = -1 if more_is_better(self.objective) else 1
        beaten = outranked([point["provenance"] for _, point in usable], aim_of(self.objective))
        ranks = [(sign * point["metrics"][self.objective], point.get("timestamp", "")) for _, point in usable]
        return [usable[at] for at in sorted(range(len(usable)), key=lambda at: (beaten[at], ranks[at]))]


def _was_challenged(default: Job, points: list[Point]) -> bool:
    """Others are evidence against the default only if they have met it, or come from a search of its variant."""
    own = [point for point in points if point["variant"] == default.variant.name]
    defaults = [point for point in own if point["params"] == default.params]
    searched = any(point["provenance"].get("action") == "autotune" for point in own)
    return len(points) > len(defaults) and bool(defaults or searched or skip_reason(default))


def _default_at(job: Job, params: dict[str, Scalar]) -> Job:
    return default_job(job.program, job.variant, replace(job.problem, params=params), job.device)


def _distance(wanted: Mapping[str, Any], recorded: Mapping[str, Any]) -> float:
    """The log of the largest ratio between sizes, with a little for the others; infinite if anything else differs."""
    if wanted.keys() != recorded.keys():
        return math.inf
    ratios = [0.0]
    for name, value in wanted.items():
        if value != (other := recorded[name]):
            if not all(isinstance(number, int | float) and number > 0 for number in (value, other)):
                return math.inf
            ratios.append(abs(math.log(value) - math.log(other)))
    return max(ratios) - 1e-3 + 1e-4 * sum(ratios)
