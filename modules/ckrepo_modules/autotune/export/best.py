"""The best configurations as JSON or a C header."""

import math
import re
from contextlib import suppress
from typing import Any

from ckrepo import CkError
from ckrepo.documents import strict_json
from ckrepo_modules.autotune.export.c_expressions import quoted
from ckrepo_modules.autotune.export.c_function import c_function
from ckrepo_modules.autotune.export.rule import NoRuleError, exported_rule
from ckrepo_modules.common.metrics import Objective, describe_value
from ckrepo_modules.common.point import Point, problem_of, tunables_of
from ckrepo_modules.experiment.actions.export import Export
from ckrepo_modules.experiment.objectives import split_by_objective
from ckrepo_modules.experiment.ranking import best_rows
from ckrepo_modules.experiment.selection import newest_runs

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_TYPE_NAME = re.compile(r"[A-Za-z_]\w*( [A-Za-z_]\w*)*", re.ASCII)


def _best_configurations(export: Export) -> list[dict[str, Any]]:
    table = newest_runs(export.table)
    # The baseline is what the others are measured against, and has no configuration to hand over.
    rivals = [one.get("baseline") != name for one, name in zip(table.provenances, table.column("variant"), strict=True)]
    parts = split_by_objective(table.filter(rivals) if any(rivals) else table, export.ranking)
    bests = [
        _describe(point, objective)
        for objective, part in parts.items()
        for point in part.points(rows[0] for rows in best_rows(part, objective))
    ]
    if not bests:
        raise CkError(f"no ok point has {next(iter(parts)).expression}, so there is no best configuration")
    return bests


def _describe(point: Point, objective: Objective) -> dict[str, Any]:
    provenance = point["provenance"]
    return {
        "program": point.get("program", ""),
        "device": provenance.get("device", {}).get("name", ""),
        "dataset": point.get("dataset", ""),
        "problem": problem_of(point) | ({"cold_cache": True} if provenance.get("cold_cache") else {}),
        "variant": point["variant"],
        "configuration": tunables_of(point),
        "objective": objective.expression,
        "maximize": objective.maximize,
        "value": objective.value(point),
        "metrics": point["metrics"],
        "verified": point.get("verified", False),
        "quick": provenance.get("quick", False),
        "source_hash": provenance.get("source_hash", ""),
        "point": point["point"],
    }


def export_json(export: Export) -> str:
    return strict_json({"version": 1, "best": _best_configurations(export)}) + "\n"


def export_c_header(export: Export) -> str:
    """A rule gives a function, and one best gives plain macros. Several give both: the includer picks one by name."""
    lines = ["/* The best recorded configurations, written by ck-lite. */", "#pragma once", ""]
    exported, function = None, []
    with suppress(NoRuleError):
        exported = exported_rule(export)
    if exported and exported.is_recorded:
        return "\n".join([*lines, *c_function(exported), ""])
    if len(bests := _best_configurations(export)) == 1:
        return "\n".join([*lines, *_macros(bests[0]), ""])
    with suppress(CkError):  # the macros do not depend on it
        function = [*c_function(exported), ""] if exported else []
    lines += function
    for number, (name, best) in enumerate(zip(_selectors(bests), bests, strict=True)):
        lines += [f"#{'elif' if number else 'if'} defined({name})", *_macros(best)]
    lines += [] if function else ["#else", '#error "define one of the TUNED_ names in this header"']
    return "\n".join([*lines, "#endif", ""])


def _setting(best: dict[str, Any]) -> dict[str, str]:
    named = {key: best[key] for key in ("program", "device", "dataset") if best[key]}
    return named | {f"={name}": f"{name}={value}" for name, value in best["problem"].items()}


def _selectors(bests: list[dict[str, Any]]) -> list[str]:
    settings = [_setting(best) for best in bests]
    shared = set.intersection(*(set(setting.items()) for setting in settings))
    names: dict[str, None] = {}
    for setting in settings:
        words = " ".join(["TUNED", *(item[1] for item in setting.items() if item not in shared)])
        name = re.sub(r"[^A-Z0-9]+", "_", words.upper()).strip("_")
        names[name if name not in names and name != "TUNED" else f"{name}__{len(names) + 1}"] = None
    return list(names)


def _macros(best: dict[str, Any]) -> list[str]:
    about = (
        f"{', '.join([*_setting(best).values(), best['variant']])}: {describe_value(best['value'], best['objective'])}"
    )
    about += ("" if best["verified"] else ", not verified") + (", a quick trial" if best["quick"] else "")
    lines = [f"/* {re.sub(r'[^ -~]|[*?]', '_', about)} */", f"#define TUNED_VARIANT {quoted(best['variant'])}"]
    for name, value in best["configuration"].items():
        macro = re.sub(r"\W", "_", name, flags=re.ASCII)
        lines.append(f"#define {macro if _IDENTIFIER.fullmatch(macro) else '_' + macro} {_literal(value)}")
    return lines


def _literal(value: Any) -> str:
    """Words such as `unsigned int` stay bare, as the kernel saw them. Any other text is quoted."""
    if isinstance(value, int | float) and math.isfinite(value):
        number = repr(int(value) if isinstance(value, bool) else value)
        return f"({number})" if value < 0 else number
    return value if isinstance(value, str) and _TYPE_NAME.fullmatch(value) else quoted(str(value))
