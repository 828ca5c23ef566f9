"""Kernel Tuner's `tune_params`, `restrictions` and `strategy`, as a space and a search of ck-lite's."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ck_lite.kernel_tuner.kernel import Params
from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.autotune.constraints import ConstrainedGrid
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.autotune.grid import Factor, Grid

_SAME = {"brute_force": "exhaustive", "random_sample": "random"}
_OPTIMISERS = (  # ck-lite's model stands in for each
    "model adaptive_tabu_greywolf basinhopping bayes_opt diff_evo dual_annealing firefly_algorithm genetic_algorithm "
    "greedy_ils greedy_mls hybrid_vndx minimize mls ordered_greedy_mls pso pyatf_strategies simulated_annealing skopt"
)
_STRATEGIES = _SAME | dict.fromkeys(_OPTIMISERS.split(), "model")
_OPTIMISER_EVALUATIONS = 100
_USUAL_FRACTION = 0.1


def grid_from(tune_params: Mapping[str, Any], restrictions: Any, block_names: list[str], most_threads: int) -> Grid:
    tunables = {}
    for name, values in tune_params.items():
        if isinstance(values, str) or not np.iterable(values):
            raise CkError(f"tune_params[{name!r}] must be a list of values, not {values!r}")
        tunables[name] = [value.item() if isinstance(value, np.generic) else value for value in values]
    rules = list(restrictions) if isinstance(restrictions, list | tuple) else [restrictions] if restrictions else []
    if block := [name for name in block_names if name in tunables]:
        rules.append(f"{' * '.join(block)} <= {most_threads}")
    grid = ConstrainedGrid(tunables, [rule for rule in rules if isinstance(rule, str)])
    if not (tests := [_as_test(rule, list(tunables)) for rule in rules if not isinstance(rule, str)]):
        return grid
    if grid.listed < grid.size:
        raise CkError("this space is too large to try a function on each configuration; give 'restrictions' as text")
    rows = grid.as_rows([row for row in grid if all(test(grid.params(row)) for test in tests)])
    return Grid(grid.tunables, [Factor(list(range(len(tunables))), rows, len(rows))])


def _as_test(rule: Any, names: list[str]) -> Callable[[Params], Any]:
    """A function takes some tunables by their names, or a dict of them all, or all in their order."""
    if not callable(rule) or type(rule).__module__.startswith("constraint"):
        raise CkError(f"a restriction of type {type(rule).__name__} is not supported; give text or a function")
    wanted = list(inspect.signature(rule).parameters)
    if set(wanted) <= set(names):
        return lambda params: rule(*(params[name] for name in wanted))
    return rule if len(wanted) == 1 else lambda params: rule(*params.values())


def search_from(strategy: Any, options: Mapping[str, Any], seed: int | None, size: int) -> SearchFlags:
    name = getattr(strategy, "__name__", strategy or "brute_force")
    if not isinstance(name, str) or (name := name.removeprefix("kernel_tuner.strategies.")) not in _STRATEGIES:
        raise CkError(f"the strategy {name!r} is not supported{suggest(str(name), _STRATEGIES)}")
    known = ["max_fevals", "time_limit", *["fraction"] * (name == "random_sample")]
    if unknown := [key for key in options if key not in known]:
        raise CkError(f"the strategy option {unknown[0]!r} is not supported; ck-lite takes {', '.join(known)}")
    usual = {
        "exhaustive": None,
        "random": max(1, math.ceil(size * options.get("fraction", _USUAL_FRACTION))),
        "model": None if "time_limit" in options else _OPTIMISER_EVALUATIONS,
    }[_STRATEGIES[name]]
    return SearchFlags(
        strategy=_STRATEGIES[name],
        evaluations=options.get("max_fevals", usual),
        budget=options.get("time_limit"),
        seed=seed or 0,
    )
