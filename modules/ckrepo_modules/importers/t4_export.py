"""Writes points as T4. What T4 has no place for goes under `ck_lite` keys, which its schema allows."""

import math
from typing import Any

from ckrepo.documents import strict_json
from ckrepo_modules.common.metrics import declared_metrics, find_metric
from ckrepo_modules.common.point import Point
from ckrepo_modules.experiment.actions.export import Export
from ckrepo_modules.experiment.selection import newest_runs
from ckrepo_modules.importers.t4 import EXTENSION_FORMAT, STATUSES

_INVALIDITY = {status: invalidity for invalidity, status in STATUSES.items()} | {"crashed": "runtime"}
_KEPT = ("program", "variant", "dataset", "params", "status", "message", "metrics", "processes", "intervals")


def export_t4(export: Export) -> str:
    """Other tools tell points apart by the configuration alone, so whatever else does so goes there too."""
    table = newest_runs(export.table)
    telling = table.varying(["program", "device", "dataset", "variant"])
    constant = set(table.parameters) - set(table.varying(table.parameters)) if table.tunables else set()
    provenances = {id(provenance): provenance for provenance in table.provenances}
    places = {key: place for place, key in enumerate(provenances)}
    results = [
        _result(point, dict(zip(telling, key, strict=True)), constant, places[id(provenance)])
        for point, key, provenance in zip(table.points(), table.keys(telling), table.provenances, strict=True)
    ]
    extension = {"format": EXTENSION_FORMAT, "provenances": list(provenances.values())}
    metadata = {"timeunit": "milliseconds", "ck_lite": extension}
    return strict_json({"schema_version": "1.0.0", "metadata": metadata, "results": results}, indent=None) + "\n"


def _result(point: Point, telling: dict[str, Any], constant: set[str], provenance: int) -> dict[str, Any]:
    samples = dict(point["samples"])
    runtimes = samples.pop("time_ms", [])
    declared = declared_metrics([point["provenance"]])
    measurements = [
        {"name": "time" if name == "time_ms" else name, "value": value, "unit": find_metric(name, declared).unit}
        for name, value in point["metrics"].items()
        if math.isfinite(value)
    ]
    kept = {key: value for key, value in point.items() if key in _KEPT}
    return {
        "timestamp": point.get("timestamp", ""),
        "configuration": telling | {name: value for name, value in point["params"].items() if name not in constant},
        "times": {"runtimes": runtimes},
        "invalidity": _INVALIDITY[point["status"]],
        "correctness": int(point["status"] == "ok"),
        "measurements": measurements,
        "objectives": ["time"],
        "ck_lite": {"point": kept | {"samples": samples}, "provenance": provenance},
    }
