"""The table that `run` prints."""

from collections.abc import Mapping
from typing import Any

from ckrepo.terminal import count_of, format_table, format_value
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import Point, describe_point, is_failure, problem_of, run_device, tunables_of
from ckrepo_modules.common.statistics import NOISY, noise, point_interval
from ckrepo_modules.verdict.output import markdown_comparison, show_comparison

_METRIC_HEADINGS = {"setup_ms": "setup ms", "gflops": "GFLOP/s", "gbps": "GB/s", "max_abs_diff": "max error"}
_NOT_SHOWN = (
    "time_ms",
    "rel_error",
    "kernel_work_group_size",
    "throttled",
    "spill_bytes",
    "shared_bytes",
    "occupancy",
    "temperature_c",
)
_SAID_ONCE = ("comparison", "path")
_LOG_LINES = 12
_MOST_EXPLAINED = 20


def show_run(result: dict[str, Any]) -> str:
    if result.get("format") == "markdown":
        return markdown_comparison(result["comparison"])
    if "results" in result:
        return _show_several(result)
    if "commits" in result:
        return _show_commits(result)
    parts = [show_points(result["program"], result["points"], result.get("objective")), "\n".join(_footnotes(result))]
    if "comparison" in result:
        parts.append(show_comparison(result["comparison"]))
    return "\n\n".join(filter(None, parts))


def show_points(program: str, points: list[Point], objective: str | None = None) -> str:
    """A table for each device."""
    by_device: dict[str, list[Point]] = {}
    for point in points:
        by_device.setdefault(describe_device(run_device(point)), []).append(point)
    return "\n\n".join(_show_device(program, device, own, objective) for device, own in by_device.items())


def show_columns(columns: Mapping[str, list[Any]]) -> str:
    """A table of those that are not empty."""
    shown = {name: cells for name, cells in columns.items() if any(cell not in (None, "") for cell in cells)}
    return format_table(list(shown), zip(*shown.values(), strict=True))


def describe_statuses(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items())


def where_recorded(result: Mapping[str, Any]) -> list[str]:
    return [f"recorded in {result['path']}"] if "path" in result else []


def left_out(count: int) -> list[str]:
    return [f"... and {count:,} more; --out=json has them all"] if count > 0 else []


def _show_several(result: dict[str, Any]) -> str:
    """What all share is said once, at the end."""
    parts = [show_run({key: value for key, value in one.items() if key not in _SAID_ONCE}) for one in result["results"]]
    lines = [*(f"{name} did not run: {error}" for name, error in result["errors"].items()), *result["notes"]]
    parts.append("\n".join([*lines, *where_recorded(result)]))
    parts.append(show_comparison(result["comparison"]) if "comparison" in result else "")
    return "\n\n".join(filter(None, parts))


def _show_commits(result: dict[str, Any]) -> str:
    cases: dict[str, list[list[Any]]] = {}
    for point, row in zip(result["points"], result["rows"], strict=True):
        title = f"{result['program']} on {describe_device(run_device(point))}: {describe_point(point)}"
        remark = point.get("message", "") if point["status"] != "ok" else "reused" * bool(point.get("reused"))
        cells = [
            row["commit"][:10],
            point["status"],
            row["time_ms"],
            _interval(point),
            row["subject"][:50],
            remark[:120],
        ]
        cases.setdefault(title, []).append(cells)
    headings = ["commit", "status", "time ms", "95% interval", "subject", "note"]
    tables = [f"{title}\n{format_table(headings, rows)}" for title, rows in cases.items()]
    lines = [result["benchmark"], *result["tuned_from"], *result["notes"]]
    if all(point["status"] != "ok" for point in result["points"]):
        lines[:0] = explain_failures(result["points"][-1:])
    if "path" in result:
        lines.append(
            f"recorded in {result['path']}; `ck-lite changes {result['experiment']}` finds where the speed changed"
        )
    elif "experiment" not in result:
        lines.append("with --record=NAME, `changes` finds where the speed changed and `plot` draws it")
    return "\n\n".join([*tables, "\n".join(lines)])


def describe_device(device: dict[str, Any]) -> str:
    platform = "" if device["platform"] == "host" else f", {device['platform']}"
    clock = ", timed by the host's clock" if device.get("clock") == "host" else ""
    return f"{device['name']} ({device['type']}{platform}{clock})"


def _problem(point: Point) -> dict[str, Any]:
    return ({"dataset": point["dataset"]} if "dataset" in point else {}) | problem_of(point)


def _words(values: dict[str, Any]) -> str:
    return " ".join(f"{name}={format_value(value)}" for name, value in values.items())


def _show_device(program: str, device: str, points: list[Point], objective: str | None) -> str:
    problems = [_problem(point) for point in points]
    names = list(dict.fromkeys(name for problem in problems for name in problem))
    varying = [name for name in names if any(problem.get(name) != problems[0].get(name) for problem in problems)]
    fixed = _words({name: problems[0][name] for name in names if name not in varying})
    columns: dict[str, list[Any]] = {name: [problem.get(name) for problem in problems] for name in varying}
    if any(point["program"] != program for point in points):
        columns["program"] = [point["program"] for point in points]
    columns["variant"] = [_variant(point) for point in points]
    columns["status"] = [point["status"] for point in points]
    columns["time ms"] = [point["metrics"].get("time_ms") for point in points]
    columns["95% interval"] = [_interval(point) for point in points]
    hidden = [*_NOT_SHOWN, *["setup_ms"] * (not any(point["metrics"].get("setup_ms") for point in points))]
    for metric in dict.fromkeys([*_METRIC_HEADINGS, *(name for point in points for name in point["metrics"])]):
        if metric not in hidden:
            columns[_METRIC_HEADINGS.get(metric, metric)] = [point["metrics"].get(metric) for point in points]
    if objective and not any(objective in point["metrics"] for point in points):
        columns[objective] = list(map(Objective(objective).value, points))
    columns[f"vs {points[0]['provenance'].get('baseline')}"] = _speed_ups(points)
    columns["note"] = [", ".join(_remarks(point)) for point in points]
    columns["configuration"] = [_words(tunables_of(point)) for point in points]
    return f"{program} on {device}{': ' if fixed else ''}{fixed}\n{show_columns(columns)}"


def _variant(point: Point) -> str:
    return f"{point['variant']} (host)" if "beside" in point["provenance"] else point["variant"]


def _interval(point: Point) -> str:
    interval = point_interval(point["samples"].get("time_ms", []), point.get("processes"))
    return "..".join(map(format_value, interval)) if interval else ""


def _speed_ups(points: list[Point]) -> list[str]:
    """How many times as fast as the baseline variant each point is, on the same problem."""
    times = [point["metrics"].get("time_ms") for point in points]
    keys = [(point["program"], str(_problem(point))) for point in points]
    baseline: dict[tuple[str, str], float] = {}
    for point, key, time in zip(points, keys, times, strict=True):
        if time and point["variant"] == point["provenance"].get("baseline"):
            baseline[key] = min(time, baseline.get(key, time))
    return [
        f"{baseline[key] / time:.3g}x" if time and key in baseline else ""
        for key, time in zip(keys, times, strict=True)
    ]


def _noise(point: Point) -> float:
    return noise(point["samples"].get("time_ms", []), point.get("processes")) or 0


def _remarks(point: Point) -> list[str]:
    remarks = [f"noisy ±{_noise(point):.0%}"] if _noise(point) > NOISY else []
    if point["metrics"].get("throttled"):
        remarks.append("throttled")
    if point["metrics"].get("spill_bytes"):
        remarks.append("spills registers")
    if point["provenance"].get("quick"):
        remarks.append("quick trial")
    if point["status"] == "ok" and not point.get("verified"):
        remarks.append("not verified")
    return [*remarks, "reused"] if point.get("reused") else remarks


def _footnotes(result: dict[str, Any]) -> list[str]:
    points: list[Point] = result["points"]
    lines = explain_failures(points)
    lines += [*result.get("tuned_from", ()), *result["notes"]]
    if noisy := sum(_noise(point) > NOISY for point in points):
        lines.append(
            f"{count_of(noisy, 'noisy result')}: the median is uncertain by more than {NOISY:.0%}. "
            "Stop other work on the machine, or sample for longer with --max-noise=2%."
        )
    if any(point["metrics"].get("throttled") for point in points):
        lines.append("throttled: the GPU had lowered its clock, to keep within its limit of power or heat.")
    if reused := sum(bool(point.get("reused")) for point in points):
        lines.append(
            f"{count_of(reused, 'point')} reused from the experiment; "
            "--again measures them again, and --retry-failed only the failed ones."
        )
    return lines + where_recorded(result)


def rest_of_log(point: Mapping[str, Any]) -> str:
    """A compiler's first line is often the message, which is shown already."""
    log: str = point.get("log", "")
    first, _, rest = log.partition("\n")
    return rest if first.strip() == point.get("message") else log


def explain_failures(points: list[Point]) -> list[str]:
    """Failures first, each with the start of its log unless that was just shown."""
    unwell = sorted(
        (point for point in points if point["status"] != "ok" or point.get("message")),
        key=lambda point: point["status"] == "skipped",
    )
    lines, logs = [], set()
    for point in unwell[:_MOST_EXPLAINED]:
        name = " ".join(filter(None, (point["variant"], _words(_problem(point)), _words(tunables_of(point)))))
        lines.append(f"{point['status']}: {name}: {point.get('message', '')}")
        if is_failure(point["status"]) and (log := rest_of_log(point)) not in logs:
            logs.add(log)
            rows = log.splitlines()
            lines += [
                f"    {row}" for row in (rows[:_LOG_LINES] if point["status"] == "build_failed" else rows[-_LOG_LINES:])
            ]
    return lines + left_out(len(unwell) - _MOST_EXPLAINED)
