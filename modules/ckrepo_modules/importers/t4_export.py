"""Writes points as T4. What T4 has no place for goes under `ck_lite` keys, which its schema allows."""

import math
from typing import Any

from ckrepo.documents import strict_json
from ckrepo.release import VERSION
from ckrepo_modules.common.metrics import declared_metrics, find_metric
from ckrepo_modules.common.point import Point, Provenance, device_of_run
from ckrepo_modules.experiment.actions.export import Export
from ckrepo_modules.experiment.selection import newest_runs
from ckrepo_modules.experiment.table import Table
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
    metadata = _metadata(table, list(provenances.values())) | {"timeunit": "milliseconds", "ck_lite": extension}
    return strict_json({"schema_version": "1.0.0", "metadata": metadata, "results": results}, indent=None) + "\n"


def _metadata(table: Table, provenances: list[Provenance]) -> dict[str, str]:
    """KTT needs each of these keys. One is empty unless all points agree in it."""
    devices = list(map(device_of_run, provenances))
    noted = [one.get("details", {}).get("compute_api") for one in provenances]
    facts = {
        "compute_api": {
            api or ("OpenCL" if "platform" in one else None) for api, one in zip(noted, devices, strict=True)
        },
        "platform": {device.get("platform") for device in devices},
        "device": {device.get("name") for device in devices},
        "timestamp": {max((stamp or "" for stamp in table.column("timestamp")), default="")},
    }
    agreed = {key: str(values.pop() or "") if len(values) == 1 else "" for key, values in facts.items()}
    return agreed | {"autotuner": "ck-lite", "autotuner_version": VERSION}


def _result(point: Point, telling: dict[str, Any], constant: set[str], provenance: int) -> dict[str, Any]:
    """KTT needs a runtime of every result, the overheads, the time as first measurement, and the others' type."""
    metrics = {name: value for name, value in point["metrics"].items() if math.isfinite(value)}
    samples = dict(point["samples"])
    if not (runtimes := samples.pop("time_ms", [])):
        runtimes, samples["time_ms"] = [metrics.get("time_ms", 0.0)], []  # so `import` makes no sample of it
    declared = declared_metrics([point["provenance"]])
    measurements = [
        {
            "name": "time" if name == "time_ms" else name,
            "value": metrics[name],
            "unit": find_metric(name, declared).unit,
        }
        | {"type": "Double"}
        for name in sorted(metrics, key=lambda name: name != "time_ms")
    ]
    overheads = dict.fromkeys(("compilation", "compilation_time"), metrics.get("compile_time_ms", 0.0))
    overheads |= dict.fromkeys(("framework", "search_algorithm", "validation"), 0.0)
    configuration = telling | {name: value for name, value in point["params"].items() if name not in constant}
    kept = {key: value for key, value in point.items() if key in _KEPT}
    return {
        "timestamp": point.get("timestamp", ""),
        "configuration": {name: value for name, value in configuration.items() if value is not None},
        "times": overheads | {"runtimes": runtimes},
        "invalidity": _INVALIDITY[point["status"]],
        "correctness": int(point["status"] == "ok"),
        "measurements": measurements,
        "objectives": ["time"],
        "ck_lite": {"point": kept | {"samples": samples}, "provenance": provenance},
    }
