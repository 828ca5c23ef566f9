"""Compares every element of a job's outputs with what is expected."""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ckrepo import timer
from ckrepo_modules.common.user_code import UserCodeError, call_with
from ckrepo_modules.device.worker import PointFailure
from ckrepo_modules.program.data.arrays import JobData, Values
from ckrepo_modules.program.data.expected import Expected, allowing_for_cancellation, expected_outputs
from ckrepo_modules.program.data.poison import Poison, holds_poison, poison_byte
from ckrepo_modules.program.loading import VARIANT_PREFIX
from ckrepo_modules.program.runner import Sample, Verdict

_BLOCK = 1 << 15  # elements compared at once, so that the temporaries stay in the cache


class Errors(NamedTuple):
    """Over the finite elements of an output that passed."""

    largest: float
    squared: float
    squared_reference: float


def same_bytes(first: Values, second: Values) -> bool:
    word = np.uint64 if first.nbytes % 8 == 0 else np.uint8
    return np.array_equal(first.reshape(-1).view(np.uint8).view(word), second.reshape(-1).view(np.uint8).view(word))


def changed_input(name: str) -> PointFailure:
    return PointFailure(
        "wrong_result",
        f"it changes its input {name}; if it is meant to, add 'output: true' or 'scratch: true' to that array",
    )


Fetch = Callable[[str], Values]
Screen = Callable[[str, Expected], Errors | None]


def _unscreened(name: str, expected: Expected) -> None:
    return None


def judge_on_poison(
    data: JobData, run: Callable[[Poison], tuple[Sample, Fetch]], screen: Screen = _unscreened
) -> Verdict:
    """Judge a run that starts from poisoned outputs. `screen` must not pass an output that holds a NaN.

    The poison can be the right value, as 165 is in most images. Then a run on zeros shows whether it was written.
    """
    sample, fetch = run(poison_byte)
    doubted = []

    def fetch_and_note(name: str) -> Values:
        values = fetch(name)
        doubted.append(not data.job.variant.arrays[name].has_data and holds_poison(values))
        return values

    verdict = judge(data, sample, fetch_and_note, screen)
    if any(doubted):
        sample, fetch = run(lambda dtype: 0)
        try:
            judge(data, sample, fetch, screen)
        except PointFailure as failure:
            raise PointFailure("wrong_result", f"it leaves part of its output unwritten: {failure}") from failure
    return verdict


def judge(data: JobData, sample: Sample, fetch: Fetch, screen: Screen = _unscreened, printed: str = "") -> Verdict:
    """Raise `wrong_result`, or give the error metrics.

    `fetch` gives an output's values. `screen` may pass an output without fetching it, where that is quicker.
    `printed` is a command's standard output, which the program's check gets as `stdout`.
    """
    spec = data.job.program.spec
    expected = expected_outputs(data)
    with timer("verify"):
        errors = [screen(name, wanted) or _judged(data, name, fetch(name), wanted) for name, wanted in expected.items()]
        if spec.check:
            _run_check(data, spec.check, {"stdout": printed} | {name: fetch(name) for name in data.outputs})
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
    except PointFailure:
        if not (wider := allowing_for_cancellation(data, name, expected)):
            raise
    return compare(name, actual, wider)


def _run_check(data: JobData, check: str, outputs: Mapping[str, Any]) -> None:
    try:
        answer = call_with(data.function(check), ChainMap(outputs, data))  # type: ignore[arg-type]
    except UserCodeError as error:
        raise PointFailure("wrong_result", f"the check raised at {error}", error.log) from error
    if not (isinstance(answer, bool | np.bool_) and answer):
        reason = answer if isinstance(answer, str) else f"it returned {str(answer)[:40]}, not True"
        raise PointFailure("wrong_result", f"the check failed: {reason}")


def compare(name: str, actual: Values, expected: Expected) -> Errors:
    found, wanted = actual.reshape(-1), expected.values.reshape(-1)
    largest = squared = squared_reference = 0.0
    first_wrong, wrong_count = -1, 0
    with np.errstate(all="ignore"):
        for start in range(0, found.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            atol = expected.atol.reshape(-1)[block] if isinstance(expected.atol, np.ndarray) else expected.atol
            error, size, wrong = _compare_block(found[block], wanted[block], expected.rtol, atol)
            if wrong.size:
                first_wrong = first_wrong if wrong_count else start + int(wrong[0])
                wrong_count += wrong.size
            largest = max(largest, float(np.fmax.reduce(error) if wrong.size else error.max()))
            # Not BLAS's dot, whose threads would go on spinning while a kernel is timed.
            squared += float(np.einsum("i,i", error, error))
            squared_reference += float(np.einsum("i,i", size, size))
    if wrong_count:
        raise PointFailure("wrong_result", _describe(name, actual, expected, first_wrong, wrong_count, largest))
    return Errors(largest, squared, squared_reference)


def _compare_block(found: Values, wanted: Values, rtol: float, atol: float | Values) -> tuple[Values, Values, Values]:
    """Each element's error and expected size, and the positions of the wrong ones."""
    if wanted.dtype.kind in "fc":
        error, size = np.abs(found - wanted), np.abs(wanted)
    else:  # float64 cannot tell large integers apart
        size = np.abs(wanted.astype(np.float64))
        error = np.maximum(np.abs(found.astype(np.result_type(found, np.float64)) - wanted), found != wanted)
    passes = error <= (atol + rtol * size if rtol else atol)
    if not passes.all() or not np.isfinite(size.max()):
        # Past the type's range the right answer is its infinity. Infinities and NaN must match.
        rounded = wanted.astype(found.dtype) if found.dtype.kind == wanted.dtype.kind else wanted
        matches = (found == rounded) | (np.isnan(found) & np.isnan(wanted))
        special = ~np.isfinite(rounded)
        passes = np.where(special, matches | (passes & np.isfinite(error)), passes & np.isfinite(error))
        error[special] = size[special] = 0
    return error, size, np.flatnonzero(~passes)


def _describe(name: str, actual: Values, expected: Expected, first: int, count: int, largest: float) -> str:
    found, wanted = actual.reshape(-1)[first], expected.values.reshape(-1)[first]
    index = ", ".join(str(int(side)) for side in np.unravel_index(first, actual.shape))
    unwritten = holds_poison(actual.reshape(-1)[first : first + 1])
    atol = expected.atol.reshape(-1)[first] if isinstance(expected.atol, np.ndarray) else expected.atol
    allowed = f" ± {atol + expected.rtol * abs(wanted):.2g}" if (atol or expected.rtol) and np.isfinite(wanted) else ""
    message = (
        f"{name}[{index}] is {found!s}{' (never written)' if unwritten else ''}, expected {wanted!s}{allowed}; "
        f"{count:,} of {actual.size:,} elements {'is' if count == 1 else 'are'} wrong"
    )
    if count > actual.size / 2 and _is_added_to_poison(found, wanted):
        return f"{message}; if the variant adds to {name}, give that array 'fill: zeros'"
    if largest == 1 and actual.dtype.kind in "iu":
        return f"{message}, by 1 at most; if that is rounding, allow it with 'tolerance: {{atol: 1}}'"
    return f"{message}, by {largest:.2g} at most" if count > 1 and 0 < largest < math.inf else message


def _is_added_to_poison(found: Any, wanted: Any) -> bool:
    if found.dtype.kind in "fc":
        return bool(np.isnan(found))
    poison = int.from_bytes([poison_byte(found.dtype)] * found.itemsize)
    return bool(np.isfinite(wanted)) and (int(found) - int(wanted.real) - poison) % 256**found.itemsize == 0
