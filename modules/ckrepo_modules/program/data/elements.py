"""Compares each element of an array with its expected value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ckrepo_modules.device.worker import PointFailure
from ckrepo_modules.program.data.dtypes import Values, kind_of
from ckrepo_modules.program.data.expected import Expected
from ckrepo_modules.program.data.mismatch import describe_mismatch

_BLOCK = 1 << 15  # elements compared at once, so that the temporaries stay in the cache


class Errors(NamedTuple):
    """Over the finite elements of an output that passed."""

    largest: float
    squared: float
    squared_reference: float


def _blocks(actual: Values, expected: Expected) -> Iterator[tuple[int, Values, Values, Values]]:
    """For each block: its start, each element's error and expected size, and the positions of the wrong ones."""
    found, wanted = actual.reshape(-1), expected.values.reshape(-1)
    for start in range(0, found.size, _BLOCK):
        block = slice(start, min(start + _BLOCK, found.size))
        atol = expected.atol.reshape(-1)[block] if isinstance(expected.atol, np.ndarray) else expected.atol
        with np.errstate(all="ignore"):
            error, size, wrong = _compare_block(found[block], wanted[block], expected.rtol, atol)
        if expected.mask is not None:
            masked = expected.mask.reshape(-1)[block]
            error[masked] = size[masked] = 0
            wrong = wrong[~masked[wrong]]
        yield start, error, size, wrong


def would_pass(actual: Values, expected: Expected) -> bool:
    return not any(wrong.size for *_, wrong in _blocks(actual, expected))


def compare(name: str, actual: Values, expected: Expected) -> Errors:
    largest = squared = squared_reference = 0.0
    first_wrong, wrong_count = -1, 0
    for start, error, size, wrong in _blocks(actual, expected):
        if wrong.size:
            first_wrong = first_wrong if wrong_count else start + int(wrong[0])
            wrong_count += wrong.size
        largest = max(largest, float(np.fmax.reduce(error) if wrong.size else error.max()))
        # Not BLAS's dot, whose threads would go on spinning while a kernel is timed.
        squared += float(np.einsum("i,i", error, error))
        squared_reference += float(np.einsum("i,i", size, size))
    if wrong_count:
        raise PointFailure("wrong_result", describe_mismatch(name, actual, expected, first_wrong, wrong_count, largest))
    return Errors(largest, squared, squared_reference)


def _compare_block(found: Values, wanted: Values, rtol: float, atol: float | Values) -> tuple[Values, Values, Values]:
    """Each element's error and expected size, and the positions of the wrong ones."""
    if kind_of(wanted.dtype) in "fc":
        error, size = np.abs(found - wanted), np.abs(wanted)
    else:  # float64 cannot tell large integers apart
        size = np.abs(wanted.astype(np.float64))
        error = np.maximum(np.abs(found.astype(np.result_type(found, np.float64)) - wanted), found != wanted)
    passes = error <= (atol + rtol * size if rtol else atol)
    if not passes.all() or not np.isfinite(size.max()):
        # Past the type's range the right answer is its infinity. Infinities and NaN must match.
        rounded = wanted.astype(found.dtype) if kind_of(found.dtype) == wanted.dtype.kind else wanted
        matches = (found == rounded) | (np.isnan(found) & np.isnan(wanted))
        special = ~np.isfinite(rounded)
        passes = np.where(special, matches | (passes & np.isfinite(error)), passes & np.isfinite(error))
        error[special] = size[special] = 0
    return error, size, np.flatnonzero(~passes)
