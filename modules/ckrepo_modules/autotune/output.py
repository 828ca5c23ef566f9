"""What `autotune` prints."""

from collections import Counter
from decimal import Decimal
from typing import Any

from ckrepo.terminal import count_of, format_table, format_value
from ckrepo_modules.autotune.compiler.output import show_flags
from ckrepo_modules.autotune.workload.output import show_rule
from ckrepo_modules.common.limits import split_limit
from ckrepo_modules.common.metrics import Objective, describe_value
from ckrepo_modules.common.point import Point, describe_point, is_failure, tunables_of
from ckrepo_modules.experiment.labels import label_of
from ckrepo_modules.run.output import (
    describe_statuses,
    explain_failures,
    left_out,
    show_points,
    where_recorded,
)

_EXPLAINED_OF_A_KIND = 2
_TOO_FEW = 6  # the model's first five are not chosen for their promise


def describe_configuration(point: Point) -> str:
    """The variant and its tunables. Of an imported point, any parameter may be one."""
    tunables = tunables_of(point) if "tunables" in point["provenance"] else point["params"]
    return describe_point({**point, "dataset": "", "params": tunables})


def describe_size(size: int, exact: bool, noun: str = "configuration") -> str:
    return count_of(size, noun) if exact else f"about {Decimal(size):.2g} {noun}s"


def describe_front(points: list[Point], objectives: list[Objective]) -> dict[str, Any]:
    values = [[objective.value(point) for objective in objectives] for point in points]
    return {"front": points, "pareto": [objective.expression for objective in objectives], "front_values": values}


def _show_front(search: dict[str, Any]) -> list[str]:
    rows = [
        [*values, describe_configuration(point) + " (quick trial)" * point["provenance"].get("quick", False)]
        for point, values in zip(search["front"], search["front_values"], strict=True)
    ]
    heading = f"the front has {count_of(len(rows), 'configuration')}"
    return [
        heading + f" on {label_of(search['setting'])}:" if "setting" in search else f"{heading}:",
        format_table([*search["pareto"], "configuration"], rows),
        "",
    ]


def show_tuning(result: dict[str, Any]) -> str:
    if "compiler_flags" in result:
        return show_flags(result)
    if "objective" not in result:
        return "\n\n".join(map(_show_count, result.get("searches", [result])))
    if "searches" not in result:
        return _show_replay(result)
    if result.get("rules"):
        parts = [_show_effort(result), *map(show_rule, result["rules"])]
    else:
        parts = [_show_search(result["program"], search) for search in result["searches"]]
    lines = [*_some_failures(result), *result["notes"], *where_recorded(result)]
    return "\n\n".join(filter(None, [*parts, "\n".join(lines)]))


def _show_count(count: dict[str, Any]) -> str:
    total = describe_size(count["space_size"], count.get("exact", True), "valid configuration")
    lines = [f"{total} on {label_of(count['setting'])}" if "setting" in count else total]
    if len(count["variants"]) > 1:
        lines.append(format_table(["variant", "configurations"], count["variants"].items()))
    return "\n".join(lines)


def _show_replay(result: dict[str, Any]) -> str:
    lines = [f"evaluated {len(result['points']):,} of {count_of(result['space_size'], 'recorded configuration')}"]
    lines += [f"guided by {'; '.join(result['warm_start'])}"] if result["warm_start"] else []
    lines[:0] = _show_front(result) if result.get("front") else []
    if result["best"]:
        value, optimum = (describe_value(result[key], result["objective"]) for key in ("value", "optimum"))
        lines.append(f"best: {value}, at evaluation {result['best_at']}: {describe_configuration(result['best'])}")
        lines.append(
            "that is the recorded optimum"
            if result["value"] == result["optimum"]
            else f"the recorded optimum is {optimum}"
        )
    return "\n".join(lines)


def _show_effort(result: dict[str, Any]) -> str:
    searches, statuses = result["searches"], Counter(point["status"] for point in result["points"])
    reused = sum(search["resumed"] for search in searches)
    unsearched = sum(not search["searched"] for search in searches)
    return (
        f"evaluated {count_of(statuses.total(), 'point')} of {count_of(len(searches), 'shape')} in "
        f"{sum(search['seconds'] for search in searches):.1f} s: "
        + describe_statuses(statuses)
        + f"; {reused:,} reused from the experiment" * bool(reused)
        + f"\n{unsearched:,} shapes were not searched, only timed with the other shapes' winners; raise --budget"
        * bool(unsearched)
    )


def _show_search(program: str, search: dict[str, Any]) -> str:
    statuses, best = search["statuses"], search["best"]
    tried = sum(statuses.values())
    lines = []
    if search.get("front"):
        lines += _show_front(search)
    elif search["finalists"]:
        lines += [show_points(program, search["finalists"]), ""]
    lines.append(
        f"evaluated {tried:,} of {describe_size(search['space_size'], search['exact'])} "
        f"in {search['seconds']:.1f} s: {describe_statuses(statuses)}"
    )
    if search["resumed"]:
        stuck = search["resumed"] == tried < search["space_size"]
        advice = "raise --budget or --evaluations to continue" if stuck else "--again measures them again"
        lines.append(f"{search['resumed']:,} of them reused from the experiment; {advice}")
    elif tried < min(search["space_size"], _TOO_FEW):
        lines.append("that is too few to find the best; raise --budget or --evaluations")
    if best:
        value, quick = describe_value(search["value"], search["objective"]), best["provenance"].get("quick", False)
        lines.append(f"best: {value}{_gain(search)}: {describe_configuration(best)}" + " (quick trial)" * quick)
        lines += [_show_baseline(search)] if search.get("baseline") else []
        if not best.get("verified"):
            lines.append("it is not verified, as the program gives nothing to check it against")
        if search["unmet"]:
            lines.append(f"`run` still uses {search['unmet']}, which this search did not measure")
        if search["unlisted"]:
            lines.append(f"`run` will not use it until program.yaml lists its value of {', '.join(search['unlisted'])}")
    return "\n".join(lines)


def _show_baseline(search: dict[str, Any]) -> str:
    point, value = search["baseline"], search["baseline_value"]
    ranked, limit = split_limit(search["objective"])
    if value is None:
        if point["status"] == "ok" and limit:
            return f"the baseline {point['variant']} does not have {limit}"
        return f"the baseline {point['variant']} has no result: {point.get('message') or search['objective']}"
    line = f"the baseline {point['variant']}: {describe_value(value, search['objective'])}"
    remarks = {
        "one launch": len(point["samples"]["time_ms"]) == 1,
        "from an earlier run": point["provenance"]["run_id"] != search["best"]["provenance"]["run_id"],
    }
    if said := [remark for remark, holds in remarks.items() if holds]:
        line += f" ({', '.join(said)})"
    is_time = ranked == "time_ms" and search["value"] > 0
    return f"{line}, so the best is {value / search['value']:.3g}x as fast" if is_time else line


def _gain(search: dict[str, Any]) -> str:
    best, default = search["best"], search["default"]
    if default and describe_configuration(default) == describe_configuration(best):
        return ", the default"
    if search["default_value"] is None:
        return ""
    if split_limit(search["objective"])[0] == "time_ms" and not search["maximize"] and search["value"] > 0:
        return f", {search['default_value'] / search['value']:.2f}x as fast as the default"
    return f", against {format_value(search['default_value'])} for the default"


def _some_failures(result: dict[str, Any]) -> list[str]:
    """A search meets many failures of one kind, so the first few stand for the rest."""
    finalists = [point for search in result["searches"] for point in search["finalists"]]
    hopeless = not all(search["best"] for search in result["searches"])
    seen: Counter[str] = Counter()
    shown = []
    for point in (*finalists, *result["points"]):
        if is_failure(point["status"]) or (hopeless and point["status"] == "skipped"):
            seen[point["status"]] += 1
            shown += [point] if seen[point["status"]] <= _EXPLAINED_OF_A_KIND else []
    return explain_failures(shown) + left_out(seen.total() - len(shown))
