"""Writes points as rocsparse-bench JSON, for the scripts that plot and compare such files."""

import json
import time
from typing import Any

from ckrepo import CkError
from ckrepo.terminal import count_of, say
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.common.statistics import point_interval
from ckrepo_modules.experiment.actions.export import Export
from ckrepo_modules.experiment.selection import newest_runs
from ckrepo_modules.importers.rocsparse import METRICS


def export_rocsparse(export: Export) -> str:
    """x is the dataset, or else the first parameter that varies. What varies at one x makes the series."""
    newest = newest_runs(export.table)
    table = newest.filter(status == "ok" for status in newest.column("status"))
    if not len(table):
        raise CkError("no point is ok, and rocsparse-bench JSON cannot hold failures; export as csv")
    parameters = [*table.parameters, *table.swept]
    x = "dataset" if any(table.column("dataset")) else next(iter(table.varying(parameters) or parameters), "variant")
    places = table.varying(["experiment", "device", "machine"])
    # What follows from x, as a generator's parameters and the default variant do from the dataset, makes no series.
    others = places + table.varying(newest.free_of([x, *places], table.case_columns))
    titles = [_title(others, values) for values in table.keys(others)]
    cells = dict(zip(zip(titles, table.column(x), strict=True), table.points(), strict=True))
    series = list(dict.fromkeys(titles))
    positions = [value for value in dict.fromkeys(table.column(x)) if all((title, value) in cells for title in series)]
    if not positions:
        raise CkError(
            f"the format needs every series at every {x}, and no {x} has all; narrow with --where or --variant"
        )
    if left_out := len(newest) - len(series) * len(positions):
        say(f"left out {count_of(left_out, 'point')}: the format needs a good result for every series at each {x}")
    grid = [cells[title, value] for title in series for value in positions]
    details = _details(grid[0])
    function = "" if x == "variant" or table.varying(["variant"]) else f" -f {grid[0]['variant']}"
    stamp = max(stamp or "" for stamp in table.column("timestamp"))  # CK's points have none
    document = {
        "date": time.asctime(time.strptime(stamp[:19], "%Y-%m-%dT%H:%M:%S") if stamp else time.gmtime()),
        "rocSPARSE version": details.get("rocsparse_version", "none (exported by ck-lite)"),
        "config gpu": details.get("gpu", {}),
        "cmdline": f"ck-lite{function} --bench-x --{x}",
        "xargs": [_xarg(point, x, value) for point, value in zip(grid, positions, strict=False)],
        "yargs": series,
        "results": [_result(point, f"ck-lite{function}") for point in grid],
    }
    return json.dumps(document, indent=2) + "\n"


def _title(names: list[str], values: tuple[Any, ...]) -> str:
    return ",".join(f"{name}={value}" for name, value in zip(names, values, strict=True) if value is not None)


def _details(point: Point) -> dict[str, Any]:
    return point.get("provenance", Provenance()).get("details", {})


def _xarg(point: Point, x: str, value: Any) -> str:
    """Readers drop a path's last extension, so a matrix gets one: band.v2 must not become band."""
    return str(_details(point).get("xarg") or f"{value}.mtx") if x == "dataset" else str(value)


def _result(point: Point, command: str) -> dict[str, Any]:
    details = _details(point)
    timing: dict[str, Any] = {key: [f"{value:.6g}" for value in _triple(point, name)] for key, name in METRICS.items()}
    timing |= {key: details[key] for key in ("raw_legend", "raw_data") if key in details}
    return {"cmdline": details.get("cmdline", command), "timing": timing}


def _triple(point: Point, metric: str) -> tuple[float, float, float]:
    """Median, low and high. With too few samples for an interval it is their range; a missing rate is 0."""
    if "time_ms" not in point["metrics"]:
        raise CkError(f"point {point['point']} has no time_ms; leave it out with --where")
    median = point["metrics"].get(metric, 0.0)
    if samples := point["samples"].get(metric):
        low, high = point_interval(samples, point.get("processes")) or (min(samples), max(samples))
    elif interval := point.get("intervals", {}).get(metric):
        low, high = interval
    elif metric != "time_ms" and (times := _triple(point, "time_ms"))[1] > 0:  # a rate is the same work over the time
        low, high = median * times[0] / times[2], median * times[0] / times[1]
    else:
        low = high = median
    return median, low, high
