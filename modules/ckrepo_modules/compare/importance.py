"""`importance`: which tunables matter."""

from collections import Counter, defaultdict
from typing import Any, TypedDict

import numpy as np

from ckrepo import CkError, Target, timer
from ckrepo.terminal import count_of, format_table
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.compare.effects import shares_of
from ckrepo_modules.compare.series import results_of
from ckrepo_modules.experiment.objectives import choose_objective
from ckrepo_modules.experiment.selection import Selection, newest_runs, require_points, select_table
from ckrepo_modules.experiment.table import Table, group_rows

_MOST_TUNABLES = 100
_POINTS_FOR_A_TUNABLE = 5  # with fewer, the shares are rough


class Share(TypedDict):
    tunable: str
    share: float
    variant: str
    values: int  # how many were tried
    points: int  # of the variant
    rough: bool


def importance(target: Target, *, selection: Selection, objective: str | None = None) -> dict[str, Any]:
    """Rank the tunables by the share of the variation that each explains. Nothing is measured.

    Args:
        objective: The metric or expression whose variation counts; by default the one that was tuned for, or time_ms.
    """
    table = newest_runs(require_points(select_table(target, selection)))
    metric = choose_objective(table, ObjectiveFlags(objective=objective, minimize=True), None).expression
    if not (rows := rank_tunables(table, metric)):
        raise CkError(
            f"no tunable of {target} has results for two values on one problem; record some with `autotune`, "
            "or name a file's tunables with `import --tunables`"
        )
    return {"rows": rows, "objective": metric}


def rank_tunables(table: Table, metric: str) -> list[Share]:
    """The strongest first. Each variant has its own, which are the means over its problems, weighted by points."""
    if not (tunables := table.varying(table.tunables)):
        return []
    values, columns = results_of(table, metric), {name: table.column(name) for name in tunables}
    sums: dict[tuple[str, str], float] = defaultdict(float)
    tried: dict[tuple[str, str], set[Any]] = defaultdict(set)
    points, problems = Counter[str](), Counter[str]()
    with timer("rank tunables"):
        for (variant, *_), members in group_rows(table, ["variant", *table.varying(table.problem_columns)]).items():
            rows = np.array(members)[np.isfinite(values[members])].tolist()
            factors = {name: list(map(column.__getitem__, rows)) for name, column in columns.items()}
            if not (factors := {name: own for name, own in factors.items() if len(set(own)) > 1}):
                continue
            if len(factors) > _MOST_TUNABLES:
                raise CkError(f"{len(factors):,} tunables vary, and at most {_MOST_TUNABLES} can be ranked")
            # Tunables multiply a time, and on a linear scale a few hopeless configurations would be all that counts.
            results = np.log(values[rows]) if values[rows].min() > 0 else values[rows]
            for name, share in zip(factors, shares_of(results, list(factors.values())), strict=True):
                sums[variant, name] += share * len(rows)
                tried[variant, name].update(factors[name])
            points[variant] += len(rows)
            problems[variant] += 1
    counts = Counter(variant for variant, _ in sums)
    shares = [
        Share(
            tunable=name,
            share=total / points[variant],
            variant=variant,
            values=len(tried[variant, name]),
            points=points[variant],
            rough=counts[variant] > 1 and points[variant] < _POINTS_FOR_A_TUNABLE * counts[variant] * problems[variant],
        )
        for (variant, name), total in sums.items()
    ]
    return sorted(shares, key=lambda one: -one["share"])


def by_variant(shares: list[Share]) -> dict[str, list[Share]]:
    return {name: [one for one in shares if one["variant"] == name] for name in {s["variant"]: 0 for s in shares}}


def describe_rest(shares: list[Share]) -> str:
    """What one variant's shares rest on, and what they leave."""
    first, rest = shares[0], max(0.0, 1 - sum(one["share"] for one in shares))
    basis = count_of(first["points"], "point") + ", which are few for so many tunables" * first["rough"]
    return f"{rest:.0%} comes from interactions between tunables and from noise; from {basis}"


def show_importance(result: dict[str, Any]) -> str:
    parts, variants = [], by_variant(result["rows"])
    for variant, shares in variants.items():
        cells = [[one["tunable"], f"{one['share']:.0%}".rjust(5), one["values"]] for one in shares]
        heading = f"the variation in {result['objective']}" + f" of {variant}" * (len(variants) > 1)
        parts.append(f"{heading}\n{format_table(['tunable', 'share', 'values'], cells)}\n{describe_rest(shares)}")
    return "\n\n".join(parts)
