"""Measurements in the shape of Kernel Tuner's results, and its `metrics`, `observers` and `objective`."""

import math
import sys
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from statistics import fmean
from typing import Any

from ck_lite.kernel_tuner.kernel import Params
from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.common.expressions import evaluate
from ckrepo_modules.engine.protocol import Measurement

Result = dict[str, Any]

ERROR, MESSAGE = "__error__", "__message__"
TIMINGS = ("compile_time", "verification_time", "benchmark_time", "strategy_time", "framework_time")

_ERRORS = {"skipped": "InvalidConfig", "build_failed": "CompilationFailedConfig"}
_NVML = {"nvml_energy": "energy_j", "nvml_power": "power_w", "core_freq": "clock_mhz", "temperature": "temperature_c"}
_MORE_IS_BETTER = dict.fromkeys(("time", "energy", "cost", "loss"), False) | dict.fromkeys(
    ("fitness", "GFLOP/s", "TFLOP/s", "GB/s", "TB/s", "GFLOPS/W", "TFLOPS/W", "GFLOP/J", "TFLOP/J"), True
)


class Report:
    def __init__(
        self, metrics: Mapping[str, Any], observers: Iterable[Any], objective: str, maximize: bool | None
    ) -> None:
        self.metrics, self.objective = metrics, objective
        self._observed = {name: metric for observer in observers for name, metric in _metrics_of(observer).items()}
        self.observers = ("energy",) if self._observed.keys() & _NVML else ()
        if maximize is None and objective not in _MORE_IS_BETTER:
            raise CkError(f"give objective_higher_is_better for the objective {objective!r}")
        self._sign = -1 if (_MORE_IS_BETTER[objective] if maximize is None else maximize) else 1

    def result(self, params: Params, measurement: Measurement, timings: Mapping[str, float]) -> Result:
        """`timings` are in seconds. Their `framework_time` is all that measuring took."""
        times = measurement.samples.get("time_ms", [])
        spent = {name: 1e3 * seconds for name, seconds in timings.items()} | {"benchmark_time": float(sum(times))}
        spent["verification_time"] = 1e3 * sum(row["seconds"] for row in measurement.timers if row["name"] == "verify")
        spent["framework_time"] = max(0, spent["framework_time"] - spent["benchmark_time"] - spent["verification_time"])
        result = {**params, **spent, "timestamp": str(datetime.now(UTC))}
        if measurement.status != "ok":
            return result | {ERROR: _error(measurement.status), MESSAGE: measurement.message}
        result |= {"time": fmean(times), "times": times}
        for name, metric in self._observed.items():
            if metric not in measurement.metrics:
                raise CkError(f"{name} cannot be observed for this kernel on {measurement.device.name}")
            result[name] = measurement.metrics[metric]
        for name, formula in self.metrics.items():
            result[name] = formula(result) if callable(formula) else evaluate(formula, result)
        if self.objective not in result:
            raise CkError(f"no metric {self.objective!r} to use as the objective{suggest(self.objective, result)}")
        return result

    def cost(self, result: Result) -> float:
        cost = math.inf if ERROR in result else self._sign * float(result[self.objective])
        return math.inf if math.isnan(cost) else cost

    def line(self, params: Iterable[str], result: Result) -> str:
        shown = dict.fromkeys([*params, *(() if ERROR in result else ("time", *self._observed, *self.metrics))])
        words = [f"{name}={_short(result[name])}{'ms' * (name == 'time')}" for name in shown]
        return ", ".join(words) + (f": {result[MESSAGE]}" if ERROR in result else "")


def _short(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _metrics_of(observer: Any) -> dict[str, str]:
    """Each name that one of Kernel Tuner's observers would add to a result, and ck-lite's metric for it."""
    if (kind := type(observer).__name__) == "RegisterObserver":
        return {"num_regs": "registers"}
    if kind != "NVMLObserver":
        raise CkError(f"the observer {kind} is not supported; NVMLObserver and RegisterObserver are")
    names = [*observer.observables, *getattr(getattr(observer, "continuous_observer", None), "observables", ())]
    if unknown := [name for name in names if name not in _NVML]:
        raise CkError(f"NVMLObserver's {unknown[0]!r} is not supported; ck-lite has {', '.join(_NVML)}")
    return {name: _NVML[name] for name in names}


def _error(status: str) -> str:
    """Of Kernel Tuner's own class if the script has loaded it, since its functions that store results test for that."""
    name = _ERRORS.get(status, "RuntimeFailedConfig")
    error: str = getattr(sys.modules.get("kernel_tuner.util"), name, str)(name)
    return error
