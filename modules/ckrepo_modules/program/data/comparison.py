"""Judges a run by its outputs: against the reference, and by the program's own check."""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ckrepo import timer
from ckrepo_modules.common.user_code import UserCodeError, call_with
from ckrepo_modules.device.worker import PointFailure
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.dtypes import Values, as_bytes
from ckrepo_modules.program.data.elements import Errors, compare
from ckrepo_modules.program.data.expected import (
    Expected,
    allowing_for_another_draw,
    allowing_for_cancellation,
    expected_outputs,
)
from ckrepo_modules.program.data.mismatch import overflow_advice
from ckrepo_modules.program.description.schema import VARIANT_PREFIX
from ckrepo_modules.program.runner import Sample, Verdict


def same_bytes(first: Values, second: Values) -> bool:
    word = np.uint64 if first.nbytes % 8 == 0 else np.uint8
    return np.array_equal(as_bytes(first).view(word), as_bytes(second).view(word))


def changed_input(name: str) -> PointFailure:
    return PointFailure(
        "wrong_result",
        f"it changes its input {name}; if it is meant to, add 'output: true' or 'scratch: true' to that array",
    )


Fetch = Callable[[str], Values]
Screen = Callable[[str, Expected], Errors | None]


def _unscreened(name: str, expected: Expected) -> None:
    return None


def judge(
    data: JobData, sample: Sample, fetch: Fetch, screen: Screen = _unscreened, printed: Mapping[str, Any] = {}
) -> Verdict:
    """Raise `wrong_result`, or give the error metrics.

    `fetch` gives an output's values. `screen` may pass an output without fetching it, where that is quicker.
    `printed` is what a command gives the program's check too: `stdout`, `stderr` and `directory`.
    """
    spec = data.job.program.spec
    expected = expected_outputs(data)
    try:
        with timer("verify"):
            errors = [
                (wanted.mask is None and screen(name, wanted)) or _judged(data, name, fetch(name), wanted)
                for name, wanted in expected.items()
            ]
            if spec.check and not data.sparse:  # its own tolerance was not made for such inputs
                given = {name: value for name, value in {"stdout": "", **printed}.items() if name not in data}
                run_check(data, spec.check, given | {name: fetch(name) for name in data.outputs})
    except PointFailure:
        data.judged |= {f"{name}_expected": wanted.values for name, wanted in expected.items()}
        with suppress(PointFailure):
            data.judged |= {name: fetch(name) for name in data.outputs}
        raise
    metrics = {}
    if errors:
        squared, reference = sum(item.squared for item in errors), sum(item.squared_reference for item in errors)
        metrics["max_abs_diff"] = max(item.largest for item in errors)
        if math.isfinite(reference) and (reference or not squared):
            metrics["rel_error"] = math.sqrt(squared / reference) if squared else 0.0
    is_own_reference = spec.reference == VARIANT_PREFIX + data.job.variant.name
    return Verdict(sample, metrics, verified=bool(spec.check or (errors and not is_own_reference)))


def _judged(data: JobData, name: str, actual: Values, expected: Expected) -> Errors:
    try:
        return compare(name, actual, expected)
    except PointFailure as failure:
        wider = None if data.sparse else allowing_for_cancellation(data, name, expected)
        if data.draw:
            wider = allowing_for_another_draw(wider or expected, is_sparse=bool(data.sparse))
        if not wider:
            raise PointFailure("wrong_result", f"{failure}{overflow_advice(data, expected)}") from failure
    return compare(name, actual, wider)


def run_check(data: JobData, check: str, outputs: Mapping[str, Any]) -> None:
    try:
        answer = call_with(data.function(check), ChainMap(outputs, data))  # type: ignore[arg-type]
    except UserCodeError as error:
        raise PointFailure("wrong_result", f"the check raised at {error}", error.log) from error
    if not (isinstance(answer, bool | np.bool_) and answer):
        reason = answer if isinstance(answer, str) else f"it returned {str(answer)[:40]}, not True"
        raise PointFailure("wrong_result", f"the check failed: {reason}")
