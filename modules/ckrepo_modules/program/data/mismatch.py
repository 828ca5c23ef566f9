"""Says how an output is wrong, and names the usual causes."""

import math
from typing import Any

import numpy as np

from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.dtypes import Values, kind_of
from ckrepo_modules.program.data.expected import Expected
from ckrepo_modules.program.data.poison import holds_poison, poison_word


def describe_mismatch(name: str, actual: Values, expected: Expected, first: int, count: int, largest: float) -> str:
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
    if unwritten and kind_of(actual.dtype) in "fc":
        return f"{message}; a read outside an input gives the same NaN"
    if largest == 1 and actual.dtype.kind in "iu":
        return f"{message}, by 1 at most; if that is rounding, allow it with 'tolerance: {{atol: 1}}'"
    message += f", by {largest:.2g} at most" if count > 1 and 0 < largest < math.inf else ""
    if actual.dtype.kind not in "biu" and np.isfinite(found):
        size = float(np.abs(expected.values[np.isfinite(expected.values)]).max(initial=0))
        if 0 < largest <= size * (0.1 if actual.itemsize == 2 else 0.01):
            return f"{message}; if that is rounding, allow it with 'tolerance: {{atol: {1.5 * largest:.2g}}}'"
    return message


def _is_added_to_poison(found: Any, wanted: Any) -> bool:
    if kind_of(found.dtype) in "fc":
        return bool(np.isnan(found))
    poison = poison_word(found.dtype, found.itemsize)
    return bool(np.isfinite(wanted)) and (int(found) - int(wanted.real) - poison) % 256**found.itemsize == 0


def overflow_advice(data: JobData, expected: Expected) -> str:
    """C widens narrow integers before it adds or multiplies them, and numpy does not."""
    program = data.job.program
    inputs = [data.layout(name)[1] for name, array in program.arrays.items() if array.has_data]
    narrow = [dtype for dtype in inputs if dtype.kind in "iu" and dtype.itemsize <= 2]
    if not narrow or program.spec.reference not in program.functions or expected.values.dtype in (np.int32, np.int64):
        return ""
    return f"; numpy wraps around in {narrow[0]}, so the reference may need .astype(int)"
